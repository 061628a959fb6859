"""`scnet label`, with the pretrained model on real photographs and on generated files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

import scnet
from pipeline.cli import app
from scnet.auditing.overlap import iou
from scnet.data.prepare import open_dataset
from scnet.errors import UserError
from scnet.inference.video import Frame, mp4_writer
from scnet.labelling import labeller
from scnet.labelling.shots import Stems

DETR = "facebook/detr-resnet-50"
LOW = 0.02  # at which a model finds something in anything


@pytest.fixture(scope="module")
def detector():
    return scnet.load("sc-nano", exact=True).using(size=96)


@pytest.fixture
def photos(tmp_path):
    """Two folders with the same names. One file is turned by EXIF, and one is not a JPEG."""
    rng = np.random.default_rng(0)
    for name in ("a/0.jpg", "a/1.jpg", "a/turned.jpg", "b/0.jpg", "b/1.bmp", "b/classes.png"):
        (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        exif = Image.Exif()
        exif[274] = 6 if "turned" in name else 1
        image = Image.fromarray(rng.integers(256, size=(4, 6, 3), dtype=np.uint8))
        image.resize((120, 80)).save(path, exif=exif)
    return tmp_path / "photos"


def images_of(folder):
    return sorted(path for path in folder.rglob("*") if path.suffix in (".jpg", ".png"))


@pytest.mark.parametrize("layout", ["yolo", "coco"])
def test_training_reads_back_what_the_model_found(detector, photos, tmp_path, layout):
    out = scnet.label(detector, photos, tmp_path / "out", format=layout, threshold=LOW)
    dataset = open_dataset(out, whole=True)
    split = dataset.split("val")
    assert dataset.classes == detector.classes and len(split) == 6 and len(split.boxes)
    for index in range(len(split)):
        found = detector(out / split.file_name(index), threshold=LOW)
        boxes, labels, _ = split.objects(index)
        assert labels.tolist() == found.labels.tolist()
        np.testing.assert_allclose(boxes, found.boxes, atol=0.02)
    stored = {path.name: path for path in images_of(out)}
    assert stored["0.jpg"].read_bytes() == (photos / "a/0.jpg").read_bytes()
    with Image.open(stored["turned.jpg"]) as turned:  # tools disagree on EXIF, so it is applied
        assert turned.size == (80, 120) and not turned.getexif()
    assert "Model-labelled" in (out / "README.md").read_text()


def test_classes_are_kept_in_the_order_given(detector, photos, tmp_path):
    names = [name for path in sorted(photos.glob("a/?.jpg")) for name in detector(path, LOW).names]
    wanted = ["toaster", names[0]]
    scnet.label(detector, photos / "a/?.jpg", tmp_path / "out", format="coco", classes=wanted,
                threshold=LOW)  # fmt: skip
    truth = COCO(tmp_path / "out/annotations/instances_train.json")
    assert [category["name"] for category in truth.cats.values()] == wanted
    assert len(truth.getAnnIds(catIds=[2])) == names.count(names[0])
    assert len(truth.anns) == sum(name in wanted for name in names)


def test_a_video_gives_a_frame_for_each_period(tmp_path):
    with mp4_writer(clip := tmp_path / "yard.mp4", (96, 64), 10) as append:
        for number in range(12):
            append(Frame(np.full((64, 96, 3), 20 * number, np.uint8), number / 10))
    arguments = ["label", "sc-nano", str(clip), "--out", str(tmp_path / "out"), "--every", "0.5"]
    result = CliRunner().invoke(app, [*arguments, "--classes", "car, person"])
    assert result.exit_code == 0, result.exception
    frames = images_of(tmp_path / "out")
    assert [path.stem for path in frames] == ["yard-000000", "yard-000005", "yard-000010"]
    assert [np.mean(Image.open(path)) for path in frames] == pytest.approx([0, 100, 200], abs=6)
    assert (tmp_path / "out/train/classes.txt").read_text() == "car\nperson\n"


def test_corrected_labels_are_never_replaced(detector, photos, tmp_path):
    out = scnet.label(detector, photos, tmp_path / "out")
    (out / "train/labels/0.txt").write_text("mine")
    with pytest.raises(UserError, match="new or empty folder"):
        scnet.label(detector, photos, out)
    assert (out / "train/labels/0.txt").read_text() == "mine"


def test_an_output_inside_the_input_is_not_read(detector, photos):
    assert len(images_of(scnet.label(detector, photos, photos / "labelled"))) == 6


def test_an_interrupt_keeps_the_images_so_far(detector, photos, tmp_path, monkeypatch):
    def store(image, pixel_range, real=labeller.store):
        if image.parent.name == "b":
            raise KeyboardInterrupt
        return real(image, pixel_range)

    monkeypatch.setattr(labeller, "store", store)
    with pytest.raises(KeyboardInterrupt):
        scnet.label(detector, photos, tmp_path / "out", threshold=LOW)
    assert len(open_dataset(tmp_path / "out", whole=True).split("val")) == 3


def test_a_damaged_image_is_named_and_skipped(detector, photos, tmp_path, capsys):
    (photos / "bad.jpg").write_bytes(b"no image")
    assert len(images_of(scnet.label(detector, photos, tmp_path / "out"))) == 6
    assert "bad.jpg" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["persn"]}, "Did you mean 'person'"),
        ({"format": "voc"}, "coco, yolo"),
        ({"every": -1}, "0 or more"),
        ({"seconds": 3}, "camera or a stream"),
        ({"threshold": 50}, "between 0 and 1"),
        ({"conf": 0.5}, "threshold"),
    ],
)
def test_a_mistake_leaves_nothing(detector, photos, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        scnet.label(detector, photos, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == [photos]


def test_names_differ_on_any_file_system():
    stems = Stems()
    made = [stems(name) for name in ("a", "A", "a-2", "a", ".b", "c d#?", "é" * 300, "é" * 301)]
    assert len({stem.casefold() for stem in made}) == len(made)
    assert made[4:6] == ["_b", "c_d__"] and max(len(stem.encode()) for stem in made) < 250


@pytest.mark.slow
def test_a_hub_model_finds_what_people_labelled(datasets, tmp_path):
    from huggingface_hub import try_to_load_from_cache

    if not (weights := try_to_load_from_cache(DETR, "model.safetensors")):
        pytest.skip(f"{DETR} has not been downloaded")
    dataset = open_dataset(datasets / "voc100", whole=True, layout="voc")
    split, person = dataset.split("val"), dataset.classes.index("person")
    index = next(i for i in range(len(split)) if split.objects(i).labels.tolist() == [person])
    (photo := tmp_path / "photo.jpg").write_bytes(split.data(index))
    out = scnet.label(f"hf:{DETR}", photo, tmp_path / "out", format="coco")
    found = json.loads((out / "annotations/instances_train.json").read_text())
    names = {category["id"]: category["name"] for category in found["categories"]}
    assert "N/A" not in names.values() and DETR in (out / "README.md").read_text()
    boxes = np.array(
        [a["bbox"] for a in found["annotations"] if names[a["category_id"]] == "person"]
    )
    boxes[:, 2:] += boxes[:, :2]
    assert iou(boxes, split.objects(index).boxes).max() > 0.8

    shutil.copytree(
        Path(weights).parent, tmp_path / "bare", ignore=lambda *_: ["model.safetensors"]
    )
    with pytest.raises(UserError, match="Cannot load"):
        scnet.label(f"hf:{tmp_path / 'bare'}", photo, tmp_path / "other")
