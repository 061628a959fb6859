import unicodedata
from itertools import groupby

import cv2
import numpy as np
import pytest

from scnet.errors import UserError

TRAIN, VAL = "train/labels.json", "val/labels.json"


def set_categories(content, ids):
    old = {category["id"]: ids[category["name"]] for category in content["categories"]}
    content["categories"] = [{"id": own, "name": name} for name, own in ids.items()]
    for annotation in content["annotations"]:
        annotation["category_id"] = old[annotation["category_id"]]


def test_categories_are_matched_by_name_and_keep_the_source_ids(source):
    source.coco().edit(TRAIN, lambda c: set_categories(c, {"cat": 0, "dog": 17}))
    source.edit(VAL, lambda c: set_categories(c, {"dog": 0, "cat": 5}))
    prepared = source.prepare()
    assert prepared.scene == source.SCENE
    assert prepared.dataset.category_ids == (0, 17)
    assert [a["category_id"] for a in prepared.truth("val")["annotations"]] == [0, 17]
    assert prepared.repairs == {"category_id": 2}
    assert prepared.perfect_ap("val") == 1


def test_a_class_only_in_val_never_shares_an_id(source):
    source.coco().edit(VAL, lambda c: c["categories"][0].update(name="lynx"))
    prepared = source.prepare()
    assert prepared.dataset.classes == ("cat", "dog", "lynx")
    assert prepared.dataset.category_ids == (1, 2, 3)
    assert prepared.images["c"][0][0] == "lynx"


@pytest.mark.parametrize("parent", ["animals", "cat"])
def test_the_unused_parent_is_dropped_but_other_unused_classes_stay(source, parent):
    def add_parent(content):
        content["categories"].append({"id": 3, "name": "bird"})
        for category in content["categories"]:
            category["supercategory"] = parent
        content["categories"].insert(0, {"id": 0, "name": parent, "supercategory": "none"})

    source.coco().edit(TRAIN, add_parent)
    dataset = source.prepare().dataset
    assert (dataset.classes, dataset.category_ids) == (("cat", "dog", "bird"), (1, 2, 3))


def zero_ids(content):
    for annotation in content["annotations"]:
        annotation["id"] = 0


def numbers_as_strings(content):
    for record in content["annotations"] + content["images"]:
        for key, value in record.items():
            record[key] = [f"{v:.2e}" for v in value] if key == "bbox" else str(value)
        record["iscrowd"] = "0"


def word_ids(content):
    set_categories(content, {"cat": "c", "dog": "d"})
    for record in content["images"]:
        record["id"] = f"image-{record['id']}"
    for record in content["annotations"]:
        record["image_id"] = f"image-{record['image_id']}"


def float_ids(content):
    for record in content["annotations"]:
        record.update(image_id=float(record["image_id"]), area=None, iscrowd=False)


@pytest.mark.parametrize("change", [zero_ids, numbers_as_strings, word_ids, float_ids])
def test_odd_ids_and_numbers_still_score_one(source, change):
    source.coco().edit(TRAIN, change)
    source.edit(VAL, change)
    prepared = source.prepare()
    assert prepared.scene == source.SCENE
    assert prepared.perfect_ap("train") == prepared.perfect_ap("val") == 1


def test_renumbered_ids_remember_the_source(source):
    source.coco().edit(VAL, word_ids)
    assert source.prepare().truth("val")["images"][0]["source_id"] == "image-3"


def test_a_supplied_area_is_kept(source):
    source.coco().edit(VAL, lambda c: c["annotations"][0].update(area=123.5))
    assert [a["area"] for a in source.prepare().truth("val")["annotations"]] == [123.5, 48]


@pytest.mark.parametrize("mark", [{"iscrowd": 1}, {"iscrowd": "true"}, {"ignore": 1}])
def test_crowds_are_kept_as_ignored(source, mark):
    source.coco().edit(VAL, lambda c: c["annotations"][0].update(mark))
    prepared = source.prepare()
    assert prepared.dataset.split("val").objects(0).crowd.tolist() == [True, False]
    assert [a["iscrowd"] for a in prepared.truth("val")["annotations"]] == [1, 0]
    assert prepared.perfect_ap("val") == 1


def test_an_outline_stands_in_for_a_missing_box(source):
    outline = {"bbox": [], "segmentation": [[20, 10, 30, 12, 25, 20], [50, 20, 60, 30, 55, 25]]}
    source.coco().edit(VAL, lambda c: c["annotations"][0].update(outline))
    assert source.prepare().scene == source.SCENE


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c["images"][1].update(id="1"), r"images\[1\]: the id 1 is repeated"),
        (lambda c: c["categories"][1].update(id=1), r"categories\[1\]: the id 1 is repeated"),
        (lambda c: c["annotations"][1].update(category_id=9), r"annotations\[1\]: category 9"),
        (lambda c: c["annotations"][1].update(bbox=[1, 2, 3]), r'annotations\[1\]: "bbox"'),
        (lambda c: c["annotations"][2].update(bbox=[1, 2, 3, float("nan")]), r"\[2\]: nan is not"),
        (lambda c: c["annotations"][0].pop("image_id"), r'"image_id" is missing'),
        (lambda c: c["images"][0].pop("file_name"), 'has no "file_name"'),
        (lambda c: c.update(annotations=[1]), "must be a list of objects"),
    ],
)
def test_faults_name_the_file_and_the_record(source, change, message):
    source.coco().edit(TRAIN, change)
    with pytest.raises(UserError, match=f"{TRAIN}.*{message}"):
        source.prepare()


def test_broken_json_names_its_line(source):
    source.coco().write(VAL, '{"images": [],\n"annotations": [\n{"id": 1,,')
    with pytest.raises(UserError, match=f"{VAL}, line 3: not valid JSON"):
        source.prepare()


def test_an_empty_file_does_not_lose_its_split_silently(source):
    source.coco().write(VAL, "")
    with pytest.raises(UserError, match=f"{VAL}, line 1: not valid JSON"):
        source.prepare()


@pytest.mark.parametrize(
    ("on_disk", "written"),
    [
        ("c.jpg", "C:\\Users\\me\\Desktop\\val\\c.jpg"),
        ("c.jpg", "/home/someone-else/data/c.jpg"),
        ("c.jpg", "..\\..\\images\\1\\c.jpg"),
        ("c.JPG", "c.jpg"),
        ("my photo v1.2.jpg", "my photo v1.2.jpg"),
        ("my photo.jpg", "http://localhost:8080/data/my%20photo.jpg"),
        (unicodedata.normalize("NFD", "café.jpg"), "café.jpg"),
    ],
)
def test_images_are_found_by_name(source, on_disk, written):
    source.coco().edit(VAL, lambda c: c["images"][0].update(file_name=written))
    (source.root / "val/c.jpg").rename(source.root / "val" / on_disk)
    prepared = source.prepare()
    assert list(prepared.scene["val"].values()) == [source.SCENE["val"]["c"]]
    assert prepared.truth("val")["images"][0]["file_name"] == f"val/{on_disk}"


def test_namesakes_are_told_apart_by_split(source):
    source.coco("{split}", "annotations/{split}.json")
    (source.root / "val/c.jpg").rename(source.root / "val/a.jpg")
    source.replace("annotations/val.json", "c.jpg", "a.jpg")
    assert source.prepare().dataset.split("val").data(0) == source.picture("c")


def test_a_missing_image_is_not_replaced_by_a_namesake(source):
    def add_missing(content):
        content["images"] += [{"id": 8, "file_name": "a.jpg"}, {"id": 9, "file_name": "gone/c.jpg"}]
        content["images"][0]["file_name"] = "val/c.jpg"
        content["annotations"] += [{**content["annotations"][0], "image_id": i} for i in (8, 9)]

    source.coco().edit(VAL, add_missing)
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, {"no_image": 2})


def test_namesakes_that_nothing_tells_apart_are_an_error(source):
    source.coco("images/monday", "result.json").image("images/tuesday/a.jpg")
    with pytest.raises(UserError, match=r"result\.json: 'a\.jpg' could be images/"):
        source.prepare()


@pytest.mark.parametrize("relative", [True, False])
def test_an_image_found_only_outside_is_refused(source, tmp_path, relative):
    outside = tmp_path / "private.jpg"
    outside.write_bytes(source.picture("private"))
    written = "../../private.jpg" if relative else str(outside)
    source.coco().edit(VAL, lambda c: c["images"][0].update(file_name=written))
    with pytest.raises(UserError, match="outside the dataset"):
        source.prepare()


def test_unlisted_images_are_counted(source):
    source.coco().image("train/extra.jpg")
    assert source.prepare().repairs == {"unused_image": 1}


def test_a_set_with_only_val_can_be_scored(source):
    source.coco("{split}2017", "annotations/instances_{split}2017.json")
    for image in (source.root / "train2017").iterdir():
        image.unlink()
    prepared = source.prepare()
    assert prepared.scene == {"val": source.SCENE["val"]}
    assert "no training split" in prepared.summary["warnings"][0]


def test_a_rotated_box_gives_the_bounds_that_opencv_does(source):
    turn = {"bbox": [30, 16, 20, 8], "attributes": {"rotation": 35}}
    source.coco().edit(VAL, lambda c: c["annotations"][0].update(turn))
    points = cv2.boxPoints(((40, 20), (20, 8), 35))
    expected = [*points.min(axis=0), *points.max(axis=0)]
    assert source.prepare().images["c"][0][1:] == pytest.approx(expected, abs=1e-3)


def run_length_mask(compressed):
    from pycocotools import mask

    pixels = np.zeros((40, 80), np.uint8, order="F")
    pixels[10:30, 20:60] = 1
    runs = [len(list(run)) for _, run in groupby(pixels.ravel("F"))]
    counts = mask.encode(pixels)["counts"].decode() if compressed else runs
    return {"bbox": None, "segmentation": {"size": [40, 80], "counts": counts}}


@pytest.mark.parametrize(
    "box",
    [
        lambda: run_length_mask(compressed=True),
        lambda: run_length_mask(compressed=False),
        lambda: {"bbox": {"x": 20, "y": 10, "width": 40, "height": 20}},
        lambda: {"bbox": {"xmin": 20, "ymin": 10, "xmax": 60, "ymax": 30}},
    ],
)
def test_masks_and_objects_stand_for_a_box(source, box):
    source.coco().edit(VAL, lambda c: c["annotations"][0].update(box()))
    assert source.prepare().scene == source.SCENE


@pytest.mark.parametrize(
    "mask",
    [{}, {"size": [0, 0], "counts": [3, 4]}, {"size": [4, 4], "counts": "\x01~~~~~~~~~~~~~~~"}],
)
def test_a_broken_mask_is_named(source, mask):
    source.coco().edit(VAL, lambda c: c["annotations"][0].update(bbox=[], segmentation=mask))
    with pytest.raises(UserError, match=r"annotations\[0\]: its run-length mask is not valid"):
        source.prepare()


def rewrite_boxes(source, change, with_area=False):
    def rewrite(content):
        for annotation in content["annotations"]:
            x, y, width, height = annotation["bbox"]
            annotation["bbox"] = change(x, y, width, height)
            annotation["area"] = width * height if with_area else None

    for name in (TRAIN, VAL):
        source.edit(name, rewrite)


def test_corners_are_read_where_the_areas_prove_them(source):
    rewrite_boxes(source.coco(), lambda x, y, w, h: [x, y, x + w, y + h], with_area=True)
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, {"corners": 2})


@pytest.mark.parametrize(
    ("change", "convention"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "corners"),
        (lambda x, y, w, h: [x + w / 2, y + h / 2, w, h], "centre x"),
        (lambda x, y, w, h: [x / 80, y / 40, w / 80, h / 40], "fractions"),
    ],
)
def test_a_convention_that_nothing_proves_is_named(source, change, convention):
    source.SCENE = source.SCENE | {"train": {stem: [("cat", 40, 5, 78, 38)] for stem in "abd"}}
    rewrite_boxes(source.coco(), change)
    with pytest.raises(UserError, match=f"{TRAIN}: its boxes look like .?{convention}"):
        source.prepare()
