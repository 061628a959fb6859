import pytest

from scnet.errors import UserError

PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"  # noqa: E501


@pytest.mark.parametrize(
    ("old", "new", "repairs"),
    [
        ("<xmin>20<", "<xmin> 20.0 <", {}),
        ("<xmin>20<", "<xmin>20,0<", {}),
        ("<name>cat<", "<name>\n  cat\n<", {}),
        ("bndbox>", "BndBox>", {}),
        ("<difficult>0<", "<difficult>Unspecified<", {}),
        ("<bndbox>", f"{PART}<bndbox>", {}),
        ("<width>80<", "<width>0<", {"wrong_size": 1}),
        ("c.jpg", "a.jpg", {"wrong_name": 1}),
    ],
)
def test_quirks_give_the_same_boxes(source, old, new, repairs):
    source.voc().replace("val/c.xml", old, new)
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, repairs)
    assert prepared.dataset.classes == source.CLASSES


def test_difficult_objects_are_ignored_ones(source):
    source.voc().replace("val/c.xml", "cat</name><difficult>0", "cat</name><difficult>1")
    prepared = source.prepare()
    assert prepared.dataset.split("val").objects(0).crowd.tolist() == [True, False]
    assert prepared.perfect_ap("val") == 1


def test_classes_are_in_name_order_whichever_comes_first(source):
    source.voc().replace("train/a.xml", "cat", "zebra")
    prepared = source.prepare()
    assert prepared.dataset.classes == ("cat", "dog", "zebra")
    assert [box[0] for box in prepared.images["a"]] == ["zebra", "dog"]
    assert prepared.scene["val"] == source.SCENE["val"]


def test_a_renamed_label_file_finds_its_image_by_filename(source):
    source.voc()
    (source.root / "train/b.xml").rename(source.root / "train/label 2.xml")
    assert source.prepare().scene == source.SCENE


def test_official_extras_do_not_confuse(source):
    source.voc("JPEGImages", "Annotations", "ImageSets/Main")
    (source.root / "ImageSets/Main/train.txt").unlink()
    source.write("ImageSets/Main/trainval.txt", "a\nb\nc\n")
    source.write("ImageSets/Main/cat_train.txt", "c  1\n")
    source.write("ImageSets/Segmentation/val.txt", "a\n")
    source.image("SegmentationClass/a.png", format="PNG")
    prepared = source.prepare()
    assert prepared.scene == source.SCENE
    assert prepared.dataset.split("train").file_name(0) == "JPEGImages/a.jpg"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<xmin>20<", "<xmin>NaN<", "line 4: 'NaN' is not a finite number"),
        ("<xmin>20<", "<xmin>1,020<", "line 4: '1,020' is not a finite number"),
        ("<xmin>4</xmin>", "", "line 6: <bndbox> has no <xmin>"),
        ("<name>dog</name>", "", "line 5: <object> has no <name>"),
        ("</annotation>", "", r"line \d: not valid XML"),
        ("<annotation>", '<!DOCTYPE annotation [<!ENTITY a "aa">]><annotation>', "line 1: XML ent"),
        (
            "<annotation>",
            '<!DOCTYPE x [<!ENTITY a SYSTEM "b.xml">]><annotation>',
            "line 1: XML ent",
        ),
    ],
)
def test_faults_name_file_and_line(source, old, new, message):
    source.voc().replace("val/c.xml", old, new)
    with pytest.raises(UserError, match=f"val/c.xml, {message}"):
        source.prepare()


@pytest.mark.parametrize(
    "rotated",
    [
        "<robndbox><cx>40</cx><cy>20</cy><w>20</w><h>40</h><angle>1.5707963</angle></robndbox>",
        "<bndbox><xmin>30</xmin><ymin>0</ymin><xmax>50</xmax><ymax>40</ymax></bndbox><attributes>"
        "<attribute><name>rotation</name><value>270.0</value></attribute></attributes>",
    ],
)
def test_a_rotated_box_gives_its_bounds(source, rotated):
    box = "<bndbox><xmin>20</xmin><ymin>10</ymin><xmax>60</xmax><ymax>30</ymax></bndbox>"
    source.voc().replace("val/c.xml", box, rotated)
    prepared = source.prepare()
    assert (prepared.scene, prepared.repairs) == (source.SCENE, {"rotated": 1})
