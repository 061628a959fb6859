import shutil

import pytest

from scnet.data.prepare import source_fingerprint
from scnet.errors import UserError

B = "labels/train/b.txt"  # one dog at [0, 0, 20, 10]


@pytest.mark.parametrize(
    "settings",
    [
        "train: ../one/images\nval: ../two/images\nnc: 2\nnames: ['cat', 'dog']",
        "path: /content/set\ntrain: one/images\nval: two/images\ntest:\nnames:\n  1: dog\n  0: cat",
        "train: D:\\pets\\one\\images\nvalid: /kaggle/input/two/images/\nnames:\n- cat\n- dog",
        "Train: [one/images]  # a list\nVal: ./TWO\nNames: {'0': cat, '1': dog}",
    ],
)
def test_settings_paths_are_found_under_the_dataset(source, settings):
    source.yolo("{split}/images", "{split}/labels").write("data.yaml", settings)
    (source.root / "train").rename(source.root / "one")
    (source.root / "val").rename(source.root / "two")
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, {})


def test_a_stated_split_that_is_missing_is_reported(source):
    source.yolo("{split}/images", "{split}/labels")
    source.write("data.yaml", "test: ../test/images\nnames: [cat, dog]")
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, {"no_image": 1})


def test_class_names_stay_text(source):
    source.yolo().write("data.yaml", "names: [no, 010, 1e3]")
    dataset = source.prepare().dataset
    assert (dataset.classes, dataset.category_ids) == (("no", "010", "1e3"), (0, 1, 2))


def test_classes_with_no_names_are_called_by_number(source):
    prepared = source.yolo(names=None).prepare()
    assert (prepared.dataset.classes, prepared.repairs) == (("0", "1"), {"no_names": 2})


@pytest.mark.parametrize(
    "row",
    [
        "1.0 0.125 0.125 0.25 0.25",
        "1\t0.125\t0.125\t0.25\t0.25\t",
        "  1   .125 1.25e-1 +0.25 2.5E-01",
        "1 0,125 0,125 0,25 0,25",
        "1,0.125,0.125,0.25,0.25",
        "1 0.125 0.125 0.25 0.25 0.87",
        "1 0 0 0.25 0 0.25 0.25 0.87",
        "1, 0.125, 0.125, 0.25, 0.25",
        "# class x y w h\n1 0.125 0.125 0.25 0.25 # a dog",
    ],
)
def test_rows_in_other_spellings(source, row):
    source.yolo().write(B, row)
    assert source.prepare().scene == source.SCENE


def test_polygons_mix_with_boxes(source):
    source.yolo().write(B, "1 0.125 0.125 0.25 0.25\n0 0.5 0.25 0.75 0.5 0.25 1\n")
    prepared = source.prepare()
    assert prepared.images["b"] == [("dog", 0, 0, 20, 10), ("cat", 20, 10, 60, 40)]
    assert prepared.repairs == {"polygon": 1}


def test_pose_rows_give_their_box(source):
    source.yolo().write("data.yaml", "kpt_shape: [2, 3]\nnames: [cat, dog]")
    source.write(B, "1 0.125 0.125 0.25 0.25 0.1 0.1 2 0.2 0.2 1")
    assert source.prepare().scene == source.SCENE


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1 10 5 20 10", "looks like pixels"),
        ("2 0.5 0.5 0.1 0.1", "class 2 is beyond the 2 names in data.yaml"),
        ("-1 0.5 0.5 0.1 0.1", "not a whole number"),
        ("0.5 0.5 0.5 0.1 0.1", "not a whole number"),
        ("1 nan 0.5 0.1 0.1", "not a finite number"),
        ("dog 10 5 20 10", "the name 'dog', as in OIDv4 ToolKit"),
        ("10,5,20,10,1,4,0,0", "as in VisDrone"),
        ("1 0.5 0.5 0.1", "has 4 values"),
        ("1 0.5 0.5 0.1 0.1 45", "45, is no confidence"),
    ],
)
def test_bad_rows_name_file_and_line(source, row, cause):
    source.yolo().write(B, f"1 0.5 0.5 0.1 0.1\n\n{row}\n")
    with pytest.raises(UserError, match=f"{B}, line 3: .*{cause}"):
        source.prepare()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("nc: 3\nnames: [cat, dog]", "`nc` is 3"),
        ("names: cat", "must be a list"),
        ("names: [cat, dog\ntrain: x: y", "line 2: not valid YAML"),
        ("names: [café, dog]".encode("cp1252"), "line 1: not UTF-8"),
    ],
)
def test_bad_settings(source, settings, message):
    source.yolo().write("data.yaml", settings)
    with pytest.raises(UserError, match=f"data.yaml.*{message}"):
        source.prepare()


def test_class_files_that_disagree_are_an_error(source):
    source.yolo(names="labels/train/classes.txt").write("labels/val/classes.txt", "dog\ncat")
    with pytest.raises(UserError, match="name different classes"):
        source.prepare()


def test_empty_missing_and_orphan_label_files(source):
    source.yolo().write("labels/train/empty.txt", "\n")
    source.image("images/train/empty.jpg")
    source.image("images/train/bare.jpg")
    source.write("labels/val/bare.txt", "0 0.5 0.5 0.1 0.1")  # its own image is gone
    prepared = source.prepare()
    assert prepared.scene["train"] == source.SCENE["train"] | {"empty": [], "bare": []}
    assert prepared.repairs == {"no_label_file": 1, "no_image": 1}
    assert prepared.summary["splits"]["train"]["background_images"] == 2


def test_a_training_split_with_no_boxes_is_an_error(source):
    source.yolo().write(B, "")
    source.write("labels/train/a.txt", "")
    with pytest.raises(UserError, match="training split has no boxes"):
        source.prepare()


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("b.JPG", "B.TXT"),
        ("b.jpg", "b.jpg.txt"),
        ("écran 1.jpg", "%C3%A9cran%201.txt"),
        ("my%20photo.jpg", "my photo.txt"),
        ("license plate.v2 é.jpeg", "license plate.v2 é.txt"),
    ],
)
def test_odd_names_pair_up(source, image, label):
    source.yolo()
    (source.root / "images/train/b.jpg").rename(source.root / "images/train" / image)
    (source.root / B).rename(source.root / "labels/train" / label)
    prepared = source.prepare()
    assert source.SCENE["train"]["b"] in prepared.scene["train"].values()
    assert prepared.repairs == {}


def test_two_images_for_one_label_are_an_error(source):
    source.yolo().image("images/train/b.png", format="PNG")
    with pytest.raises(UserError, match=f"{B} could belong to"):
        source.prepare()


def extend_rows(source, change):
    for path in source.root.glob("labels/*/*.txt"):
        rows = [list(map(float, row.split())) for row in path.read_text().splitlines()]
        path.write_text("\n".join(" ".join(map(str, [own, *change(*box)])) for own, *box in rows))


def test_keypoints_with_visibility_flags_need_no_kpt_shape(source):
    extend_rows(source.yolo(), lambda x, y, w, h: (x, y, w, h, x, y, 2, 0, 0, 0))
    assert source.prepare().scene == source.SCENE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, w, h: (x, y, w, h, x - w / 4, y, x, y + h / 4), r"kpt_shape: \[2, 2\]"),
        (lambda *box: (0.9, *box), "a confidence before the box"),
    ],
)
def test_a_convention_that_the_rows_do_not_prove_is_named(source, change, message):
    extend_rows(source.yolo(), change)
    with pytest.raises(UserError, match=message):
        source.prepare()


def test_four_corners_in_every_row_are_no_keypoints(source):
    def corners(x, y, w, h):
        return [
            v
            for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))
            for v in (x + a * w / 2, y + b * h / 2)
        ]

    extend_rows(source.yolo(), corners)
    assert source.prepare().scene == source.SCENE


def pets_beside_cars(source, path):
    source.yolo("pets/images/{split}", "pets/labels/{split}", names=None)
    for split in ("train", "val", "test"):
        source.image(f"cars/images/{split}/car-{split}.jpg")
        source.write(f"cars/labels/{split}/car-{split}.txt", "0 0.5 0.5 0.5 0.5\n1 0.5 0.5 0.2 0.2")
    return f"path: {path}\ntrain: images/train\nval: images/val\nnames: [cat, dog]"


@pytest.mark.parametrize("path", ["pets", "./pets/", "/content/datasets/pets"])
@pytest.mark.parametrize("named", ["file", "folder", "archive"])
def test_path_chooses_among_sibling_datasets(source, tmp_path, path, named):
    file = source.write("pets.yaml", pets_beside_cars(source, path))
    archive = shutil.make_archive(tmp_path / "all", "zip", source.root)
    prepared = source.prepare({"file": file, "folder": source.root, "archive": archive}[named])
    assert prepared.scene == source.SCENE


@pytest.mark.parametrize("absolute", [True, False])
def test_settings_kept_elsewhere_lead_to_their_dataset(source, tmp_path, absolute):
    path = source.root / "pets" if absolute else f"../{source.root.name}/pets"
    file = source.write(tmp_path / "configs/pets.yaml", pets_beside_cars(source, path))
    assert source.prepare(file).scene == source.SCENE
    seen = {source_fingerprint(file)}
    for edited in (file, source.root / "pets" / B):
        edited.write_text(edited.read_text() + "\n")
        seen.add(source_fingerprint(file))
    assert len(seen) == 3
