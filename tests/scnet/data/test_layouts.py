"""Every layout is recognised from its path, and gives the same scene."""

import shutil

import pytest

from scnet.errors import UserError


def official_coco(source):
    source.coco("{split}2017", "annotations/instances_{split}2017.json")
    for other in ("captions_train2017", "person_keypoints_val2017", "instances_train2014"):
        source.write(f"annotations/{other}.json", {"images": [{"id": 1}], "annotations": []})


def path_lists(source):
    source.yolo("images", "labels")
    source.write("first.txt", "./images/a.jpg\nC:\\Users\\me\\set\\images\\b.jpg\n")
    source.write("second.txt", "/home/me/set/images/c.jpg\n")
    source.write("data.yaml", "train: first.txt\nval: second.txt\nnames: [cat, dog]")


def darknet(source):
    source.yolo("obj", "obj", names="obj.names")
    source.write("obj.data", "classes = 2\ntrain = data/train.txt\nvalid = data/test.txt\n")
    source.write("train.txt", "data/obj/a.jpg\ndata/obj/b.jpg\n")
    source.write("test.txt", "data/obj/c.jpg\n")


LAYOUTS = {
    "official coco": official_coco,
    "roboflow coco": lambda s: s.coco("{split}", "{split}/_annotations.coco.json", val="valid"),
    "coco with one image folder": lambda s: s.coco("images", "{split}.json"),
    "cvat coco": lambda s: s.coco(
        "images/{split}", "annotations/instances_{split}.json", "Validation"
    ),
    "yolo images/train": lambda s: s.yolo(),
    "yolo train/images": lambda s: s.yolo("{split}/images", "{split}/labels"),
    "yolo flat labels": lambda s: s.yolo("images/{split}", "labels", "labels/classes.txt"),
    "yolo lists": path_lists,
    "darknet": darknet,
    "cvat yolo": lambda s: s.yolo("obj_{split}_data", "obj_{split}_data", "obj.names"),
    "voc": lambda s: s.voc("JPEGImages", "Annotations", "ImageSets/Main"),
    "voc nested": lambda s: s.voc(
        "VOCdevkit/VOC2007/JPEGImages",
        "VOCdevkit/VOC2007/Annotations",
        "VOCdevkit/VOC2007/ImageSets/Main",
    ),
    "voc beside images": lambda s: s.voc(),
    "voc in odd folders": lambda s: s.voc("{split}/photos", "{split}/boxes"),
    "voc in a folder named like a split": lambda s: s.voc("my_test/{split}", "my_test/{split}"),
    "cvat": lambda s: s.cvat(),
    "labelme": lambda s: s.labelme(),
    "label studio": lambda s: s.label_studio(),
    "roboflow csv": lambda s: s.csv(),
    "csv with one image folder": lambda s: s.csv("images", "data/{split}_labels.csv"),
}
UNUSED = {"official coco": {"unused_file": 3}}


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_gives_the_scene(source, tmp_path, layout, archive):
    LAYOUTS[layout](source)
    path = archive and shutil.make_archive(tmp_path / "test", archive, tmp_path, source.root.name)
    prepared = source.prepare(path)
    assert prepared.scene == source.SCENE
    assert prepared.dataset.classes == source.CLASSES
    assert prepared.repairs == UNUSED.get(layout, {})


@pytest.mark.parametrize(
    "write",
    [
        lambda s: s.coco("images", "result.json"),
        lambda s: s.coco("images/default", "annotations/instances_default.json"),
        lambda s: s.yolo("images", "labels", "classes.txt"),
        lambda s: s.voc("JPEGImages", "Annotations"),
        lambda s: s.voc("my_test_set", "my_test_set"),
    ],
)
def test_layout_with_no_splits(source, write):
    write(source)
    prepared = source.prepare()
    assert prepared.images == source.SCENE["train"] | source.SCENE["val"]
    assert prepared.dataset.splits == ("train", "val")


def test_two_fitting_layouts_name_the_option_that_chooses(source):
    source.yolo().voc("images/{split}", "xml/{split}")
    with pytest.raises(UserError, match=r"more than one layout.*--layout yolo\|voc"):
        source.prepare()
    assert source.prepare(layout="voc").summary["layout"] == "voc"
    assert source.prepare(source.root / "data.yaml").summary["layout"] == "yolo"
    with pytest.raises(UserError, match="no labels in the coco layout"):
        source.prepare(layout="coco")
    with pytest.raises(UserError, match="Did you mean 'yolo'"):
        source.prepare(layout="yollo")


def test_two_coco_files_for_the_same_images_are_chosen_by_path(source):
    source.coco("images", "annotations/old.json").coco("images", "annotations/new.json")
    source.edit("annotations/new.json", lambda c: c["categories"][0].update(name="lynx"))
    with pytest.raises(UserError, match=r"new\.json and annotations/old\.json both label"):
        source.prepare()
    assert source.prepare(source.root / "annotations/new.json").dataset.classes == ("lynx", "dog")


def test_what_is_no_dataset_is_named_as_such(source):
    with pytest.raises(UserError, match="does not exist"):
        source.prepare()
    with pytest.raises(UserError, match="is not a dataset"):
        source.prepare(source.write("notes.txt", "hello"))
    with pytest.raises(UserError, match="holds no images"):
        source.prepare()
    source.image("train/images/a.jpg")
    source.image("valid/images/b.jpg")
    with pytest.raises(UserError, match="no labels in a known layout"):
        source.prepare()


@pytest.mark.parametrize("layout", ["official coco", "yolo images/train", "voc"])
def test_clutter_is_not_data(source, layout):
    LAYOUTS[layout](source)
    for folder in [path for path in source.root.rglob("*") if path.is_dir()] + [source.root]:
        for name in (
            ".DS_Store",
            "Thumbs.db",
            "._a.jpg",
            "._a.txt",
            "__MACOSX/a.jpg",
            "README.txt",
        ):
            source.write(folder / name, b"\x00\x05\x16\x07")
    source.image(".ipynb_checkpoints/a.jpg")
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, UNUSED.get(layout, {}))


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b"  \n\n") + b"\n\n",
        lambda data: data.rstrip(),
    ],
)
@pytest.mark.parametrize(
    "layout",
    ["roboflow coco", "yolo lists", "darknet", "voc", "labelme", "roboflow csv", "label studio"],
)
def test_other_ways_of_saving_give_the_same_dataset(source, layout, resave):
    LAYOUTS[layout](source)
    clean = source.prepare().dataset.fingerprint
    for path in source.root.rglob("*"):
        if path.is_file() and path.suffix != ".jpg":
            path.write_bytes(resave(path.read_bytes()))
    assert source.prepare().dataset.fingerprint == clean


def test_cvat_and_labelme_shapes_give_their_bounds(new_source):
    first, second = new_source(), new_source()
    first.cvat()
    shapes = (
        '<polygon label="cat" points="1,2;9,3;4,8"/>'
        '<ellipse label="cat" cx="20" cy="20" rx="9" ry="4"/>'
        '<box label="cat" xtl="30" ytl="18" xbr="50" ybr="22" rotation="90"/><tag label="cat"/>'
    )
    first.replace("annotations.xml", "</image></annotations>", f"{shapes}</image></annotations>")
    added = [("cat", 1, 2, 9, 8), ("cat", 11, 16, 29, 24), ("cat", 38, 10, 42, 30)]
    assert first.prepare().images["c"][2:] == added
    second.labelme()
    circle = {"label": "cat", "shape_type": "circle", "points": [[20, 20], [23, 24]]}
    second.edit("val/c.json", lambda content: content.update(shapes=[circle]))
    assert second.prepare().images["c"] == [("cat", 15, 15, 25, 25)]
