"""Every label file and object is used or named as unused, and losing many is an error."""

import random
import shutil

import pytest

from scnet.errors import UserError

LAYOUTS = ["coco", "yolo", "voc", "cvat", "labelme", "csv", "label_studio"]


def cats(prefix, count):
    return {f"{prefix}{number}": [("cat", 8, 4, 40, 20)] for number in range(count)}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_objects_read_and_reported_are_the_objects_written(source, layout, seed):
    rng = random.Random(seed)

    def boxes():
        x = rng.randrange(60)
        sound = [
            (rng.choice(source.CLASSES), x, y, x + 10, y + 8) for y in range(rng.randint(1, 4))
        ]
        repeated, flat, outside = sound[0], ("cat", x, 5, x, 9), ("dog", 90, 5, 99, 9)
        return sound + rng.sample([repeated, flat, outside], rng.randint(0, 3))

    source.SCENE = {s: {f"{s[0]}{n}": boxes() for n in range(8)} for s in ("train", "val")}
    written = sum(len(own) for _, _, own in source.entries())
    images = sorted(getattr(source, layout)().root.rglob("*.jpg"))
    missing, damaged, leaked = rng.sample(images[:8], 3)
    missing.unlink()
    damaged.write_bytes(b"not an image")
    shutil.copy(images[-1], leaked)
    prepared = source.prepare(max_loss=1)
    read = sum(map(len, prepared.images.values()))
    reported = sum(entry["objects"] for entry in prepared.summary["repairs"])
    assert read + reported == written
    assert prepared.summary["objects"] == {"read": read, "left_out": reported}
    assert {"no_image", "unreadable", "leaked", "no_area", "merged"} <= set(prepared.repairs)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_losing_many_labelled_images_is_an_error(source, layout):
    source.SCENE = {"train": cats("t", 19), "val": cats("v", 1)}
    images = sorted(getattr(source, layout)().root.rglob("t*.jpg"))
    for image in images[:5]:
        image.unlink()
    assert source.prepare().repairs == {"no_image": 5}
    images[5].unlink()
    with pytest.raises(UserError, match=r"(?s)6 of 20 labelled objects .* 5%.*--max-loss"):
        source.prepare()


def test_labelled_images_that_no_list_names_are_a_loss(source):
    source.voc("JPEGImages", "Annotations", "ImageSets/Main")
    source.SCENE = {"train": cats("new", 6)}
    with pytest.raises(UserError, match=r"new0\.jpg: it has labels.* no split"):
        source.voc("JPEGImages", "Annotations").prepare()


def test_labels_in_a_format_that_is_not_read_are_a_loss(source):
    source.yolo()
    records = [{"image": f"{stem}.jpg", "coordinates": {"x": 5}} for stem in cats("more", 6)]
    for record in records:
        source.image(f"batch 2/{record['image']}")
    assert source.prepare().repairs == {"unused_image": 6}
    source.write("batch 2/export.json", records)
    with pytest.raises(UserError, match=r"6 images have labels .* in batch 2/export\.json"):
        source.prepare()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("export.json", [{"image": "cat1.jpg", "rectangle": [1, 2, 3, 4]}]),
        ("cat/cat1.xml", "<regions/>"),
        ("boxes.csv", "id,a,b\n7,1,2"),
        ("pets.tfrecord", b"\0\1"),
    ],
)
def test_folders_beside_unread_labels_are_not_classes(source, name, content):
    for stem in ("cat1", "cat2", "dog1", "dog2"):
        source.image(f"{stem[:3]}/{stem}.jpg")
    source.write("README.txt", "cat1.jpg is the best")
    assert source.prepare().dataset.kind == "classification"
    source.write(name, content)
    with pytest.raises(UserError, match=f"{name} looks like labels"):
        source.prepare()
    assert source.prepare(layout="folders").repairs["unused_file"] == 1


@pytest.mark.parametrize("second", LAYOUTS)
def test_several_exports_are_one_dataset_with_classes_matched_by_name(source, second):
    first_week, second_week = (type(source)(source.root / name) for name in ("week1", "week2"))
    first_week.yolo().write("data.yaml", "train: images/train\nval: images/val\nnames: [cat, dog]")
    second_week.CLASSES = ("bird", "dog", "cat")
    second_week.SCENE = {"train": cats("d", 1), "val": {"e": [("bird", 0, 0, 20, 10)]}}
    getattr(second_week, second)()
    if second == "yolo":
        second_week.write("data.yaml", "train: ../images/train\nnames: [bird, dog, cat]")
    source.write("about.txt", "Two weeks of photos")
    prepared = source.prepare()
    assert prepared.scene == {s: source.SCENE[s] | second_week.SCENE[s] for s in source.SCENE}
    assert prepared.dataset.classes == ("cat", "dog", "bird")
    assert prepared.perfect_ap("val") == 1


def test_batches_may_share_one_list_of_classes(source):
    source.yolo("week1/{split}", "week1/{split}", "week1/classes.txt").SCENE = {
        "train": cats("d", 1)
    }
    assert source.yolo("week2", "week2", None).prepare().images["d0"][0][0] == "cat"


@pytest.mark.parametrize(
    ("layout", "folder"), [("yolo", "images/train"), ("voc", "train"), ("csv", "train")]
)
@pytest.mark.parametrize(("bare", "repair"), [(5, "no_label_file"), (6, "unlabelled")])
def test_a_few_images_with_no_label_file_are_background_and_many_are_unlabelled(
    source, layout, folder, bare, repair
):
    source.SCENE = {"train": cats("t", 10), "val": cats("v", 1)}
    getattr(source, layout)()
    for number in range(bare):
        source.image(f"{folder}/bare{number}.jpg")
    prepared = source.prepare()
    backgrounds = {f"bare{number}": [] for number in range(bare) if repair == "no_label_file"}
    assert prepared.scene == source.SCENE | {"train": source.SCENE["train"] | backgrounds}
    assert prepared.repairs == {repair: bare}


def test_empty_label_files_are_background_however_many(source):
    source.SCENE = {"train": cats("t", 2) | {f"e{n}": [] for n in range(12)}, "val": cats("v", 1)}
    assert source.yolo().prepare().scene == source.SCENE


def test_heic_photos_are_refused_by_name_until_they_are_converted(source):
    source.yolo().write("images/train/b.HEIC", b"\0\0\0\x18ftypheic")
    assert source.prepare().scene == source.SCENE
    (source.root / "images/train/b.jpg").unlink()
    with pytest.raises(UserError, match=r"HEIC photos .*b\.HEIC"):
        source.prepare()


@pytest.mark.parametrize("format", ["zip", "gztar"])
def test_an_archive_beside_images_is_read_unless_it_is_a_backup(source, new_source, format):
    source.yolo("week1/images/{split}", "week1/labels/{split}", "week1/data.yaml")
    shutil.make_archive(source.root / "backup", format, source.root / "week1")
    later = new_source()
    later.SCENE = {"train": cats("d", 2)}
    shutil.make_archive(source.root / "week2", format, later.coco().root)
    prepared = source.prepare()
    assert prepared.scene["train"] == source.SCENE["train"] | later.SCENE["train"]
    assert [e["file"][:6] for e in prepared.summary["repairs"] if "unused" in e["kind"]] == [
        "backup"
    ]
