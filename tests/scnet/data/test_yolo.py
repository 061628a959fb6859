import pytest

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
        ("dog 0.5 0.5 0.1 0.1", "'dog' is not a finite number"),
        ("1 0.5 0.5 0.1", "has 4 values"),
        ("1 0.5 0.5 0.1 0.1 0.9", "has 6 values"),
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
