"""Prediction over files, through the commands."""

import json
import os
import shutil
import subprocess
import sys
from itertools import islice, repeat
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

import scnet
from pipeline.cli import app
from scnet.inference.predict import Predictor
from scnet.inference.sources import find_files

NAMES = ["photos/000042.jpg", "photos/a [1].PNG", "photos/deep/000042.jpg", "photos/deep/é.bmp"]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch, picture):
    monkeypatch.chdir(tmp_path)
    Path("photos/deep").mkdir(parents=True)
    for index, name in enumerate(NAMES):
        Image.fromarray(picture(120 + 30 * index, 100, index)).save(name)
    for name in ("broken.jpg", "notes.txt", "._000042.jpg"):
        Path("photos", name).write_text("no image")


@pytest.fixture
def predict(exports):
    return lambda *arguments: run("predict", exports["onnx"], *arguments)


def run(*arguments):
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def read(path):
    return json.loads(Path(path).read_text())


def test_a_folder_gives_lines_results_and_drawings(predict, exports):
    done = predict("photos", "--json", "found.json", "--draw", "drawn")
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == NAMES
    assert "photos/broken.jpg" in done.stderr
    records = read("found.json")
    assert {r["file_name"]: r["image_id"] for r in records} == dict(
        zip(NAMES, [42, *NAMES[1:]], strict=True)
    )
    found = scnet.load(exports["onnx"])(NAMES[1])
    own = [record for record in records if record["file_name"] == NAMES[1]]
    assert [record["category_id"] for record in own] == [(3, 7, 20)[i] for i in found.labels]
    boxes = np.array([record["bbox"] for record in own])
    np.testing.assert_allclose(boxes[:, :2] + boxes[:, 2:], found.boxes[:, 2:], atol=0.02)
    for name in ("000042.jpg", "a [1].PNG", "deep/000042.jpg", "deep/é.bmp.jpg"):
        assert Image.open(Path("drawn", name)).height == 100


def test_globs_and_names_that_look_like_globs():
    found = find_files(["photos/**/0*.jpg", "photos/a [1].PNG", "photos/d*"])
    assert [str(path) for path in found] == [NAMES[index] for index in (0, 2, 1, 2, 3)]


def test_ids_come_from_a_coco_file(predict):
    images = [{"id": 5 + index, "file_name": name} for index, name in enumerate(NAMES)]
    Path("truth.json").write_text(json.dumps({"images": images}))
    predict("photos", "--json", "found.json", "--ids", "truth.json")
    assert {(r["image_id"], r["file_name"]) for r in read("found.json")} == set(enumerate(NAMES, 5))


def test_no_detections_give_an_empty_list(predict):
    assert "nothing" in predict(NAMES[0], "--json", "found.json", "--threshold", 1).stdout
    assert read("found.json") == []


def test_a_video_gives_every_frame(predict, picture):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 64))
    for index in range(7):
        writer.write(picture(96, 64, index % 4))
    writer.release()
    Path("broken.mp4").write_text("no video")
    done = predict("broken.mp4", "clip.avi", "--json", "found.json", "--draw", "drawn")
    assert "broken.mp4" in done.stderr
    assert {record["frame"] for record in read("found.json")} == set(range(7))
    drawn = cv2.VideoCapture("drawn/clip.avi.mp4")
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (7, 10)


def test_a_video_that_is_cut_short_is_named(predict, picture):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (96, 64))
    for index in range(20):
        writer.write(picture(96, 64, index % 4))
    writer.release()
    whole = Path("clip.avi").read_bytes()
    Path("clip.avi").write_bytes(whole[: len(whole) // 2])
    assert "of its 20 frames" in predict("clip.avi").stderr


def test_categories_take_the_ids_that_the_truth_gives_their_names(predict, exports):
    detector = scnet.load(exports["onnx"])
    categories = [{"id": 90 - i, "name": name} for i, name in enumerate(detector.classes)]
    truth = {"images": [{"id": 1, "file_name": NAMES[1]}], "categories": categories}
    Path("truth.json").write_text(json.dumps(truth))
    predict(NAMES[1], "--ids", "truth.json", "--json", "found.json")
    expected = (90 - detector(NAMES[1], threshold=0.001).labels).tolist()
    assert [record["category_id"] for record in read("found.json")] == expected != []


def test_results_for_scoring_keep_weak_boxes_that_are_not_shown(predict):
    Path("truth.json").write_text(json.dumps({"images": [{"id": 1, "file_name": NAMES[1]}]}))
    plain = predict(NAMES[1], "--json", "plain.json", "--draw", "plain")
    scored = predict(NAMES[1], "--json", "scored.json", "--draw", "scored", "--ids", "truth.json")
    assert len(read("scored.json")) > len(read("plain.json"))
    assert scored.stdout == plain.stdout
    assert Path("scored/a [1].PNG").read_bytes() == Path("plain/a [1].PNG").read_bytes()


def test_two_images_never_share_a_number(predict):
    shutil.copy(NAMES[0], "photos/42.jpg")
    predict("photos/*42.jpg", "--json", "found.json")
    assert {record["image_id"] for record in read("found.json")} == {42, "photos/42.jpg"}


def write_video(name):
    writer = cv2.VideoWriter("made.ts", cv2.VideoWriter.fourcc(*"mp4v"), 25, (96, 64))
    for seed in range(3):
        writer.write(np.random.default_rng(seed).integers(0, 256, (64, 96, 3), np.uint8))
    writer.release()
    Path("made.ts").rename(name)


def test_every_file_is_predicted_named_or_counted(predict):
    Path("photos/notes.txt").write_text("a line of text\n" * 500)
    for name in ("photos/cam.MTS", "photos/cam.sec"):
        write_video(name)
    Path("photos/phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(12))
    done = predict("photos")
    assert "phone.HEIC: HEIC photos are not supported" in done.stderr
    assert done.stdout.count("cam.MTS frame") == 3
    assert "Passed over 2 files with no supported suffix: 1 .sec, 1 .txt" in done.stderr
    done = predict("photos/cam.sec", "photos/notes.txt")
    assert done.stdout.count("cam.sec frame") == len(done.stdout.splitlines()) == 3
    assert "Cannot read photos/notes.txt" in done.stderr


def test_a_linked_folder_is_read_once():
    Path("photos/deep").rename("elsewhere")
    Path("photos/deep").symlink_to("../elsewhere")
    for link, target in {
        "elsewhere/loop": ".",
        "elsewhere/back": "../photos",
        "photos/up": "..",
    }.items():
        Path(link).symlink_to(target)
    assert sorted(map(str, find_files(["photos"]))) == sorted([*NAMES, "photos/broken.jpg"])


def test_names_that_the_locale_cannot_spell(exports):
    write_video("photos/vidéo.ts")
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    command = [sys.executable, "-m", "pipeline", "predict", exports["onnx"], "photos"]
    options = ["--json", "found.json", "--draw", "dessiné"]
    done = subprocess.run(command + options, env=os.environ | ascii_only, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert rb"<b>\u9c7c" in done.stdout
    assert Path("dessiné/vidéo.ts.mp4").exists()


def test_replicas_give_the_detectors_results(exports, monkeypatch, assert_same):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    detector, files = scnet.load(exports["openvino"], exact=True), [*map(Path, NAMES)] * 10
    for result, path in zip(list(Predictor(detector)(files)), files, strict=True):
        assert_same(result.found, detector(path))


def test_endless_input_is_streamed(exports):
    results = Predictor(scnet.load(exports["onnx"]))(repeat(Path(NAMES[0])))
    assert len(list(islice(results, 30))) == 30


def test_drawings_inside_the_input_folder_are_not_inputs(predict):
    for _ in range(2):
        assert len(predict("photos", "--draw", "photos/drawn").stdout.splitlines()) == len(NAMES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["photos", "missing.jpg"], "missing.jpg matches no file"),
        (["photos/broken.jpg", "--json", "found.json"], "None of the inputs"),
        (["photos", "--draw", "photos"], "holds the inputs"),
        ([NAMES[0], "--draw", "photos/deep"], "holds other files"),
        (["photos", "--json", NAMES[0]], "needs a .json file"),
        (["photos", "--threshold", "50"], "between 0 and 1"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(predict, arguments, message):
    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    before = files()
    with pytest.raises(scnet.UserError, match=message):
        predict(*arguments)
    assert files() == before


def test_export_then_bench(model):
    assert "Checked" in run("export", model, "--format", "onnx", "--out", "out").stderr
    done = run("bench", "out", "--images", "photos/deep", "--seconds", 0.01, "--json", "time.json")
    assert f"{read('time.json')['median_ms']:.2f} ms" in done.stdout


@pytest.mark.slow
def test_a_cluster_gives_the_same_results(predict, exports):
    alone = predict("photos", "--json", "alone.json")
    command = [sys.executable, "-m", "pipeline", "predict", exports["onnx"], "photos", "--cluster"]
    options = ["--json", "shared.json", "--draw", "drawn"]
    done = subprocess.run(command + options, capture_output=True, text=True, timeout=200)
    assert done.stdout == alone.stdout, done.stderr
    assert "photos/broken.jpg" in done.stderr
    assert [r["image_id"] for r in read("shared.json")] == [
        r["image_id"] for r in read("alone.json")
    ]
    assert Path("drawn/deep/000042.jpg").exists()
