"""Repairs, splits, the summary, and what a failure leaves behind."""

import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from scnet.data.packing import map_in_threads
from scnet.data.prepare import open_dataset, prepare, source_fingerprint
from scnet.data.shards import MANIFEST, Dataset
from scnet.data.summary import box_sizes, describe
from scnet.errors import UserError

B = "labels/train/b.txt"


def add_images(source, count, folder="train", row="0 0.5 0.5 0.5 0.5"):
    for number in range(count):
        source.image(f"images/{folder}/{row[0]}-{number}.jpg")
        source.write(f"labels/{folder}/{row[0]}-{number}.txt", row)


def test_boxes_are_clipped_ordered_dropped_and_merged(source, capsys):
    rows = [
        "0 0.876 0.5 0.252 0.5",
        "1 0.125 0.125 -0.25 0.25",
        "1 0.5 0.5 0 0.5",
        "0 1.3 0.5 0.1 0.1",
    ]
    source.yolo().write(B, "\n".join([*rows, "1 0.125 0.125 0.25 0.25", "0 0.125 0.125 0.25 0.25"]))
    prepared = source.prepare()
    expected = [("cat", 60, 10, 80, 30), ("dog", 0, 0, 20, 10), ("cat", 0, 0, 20, 10)]
    assert prepared.images["b"] == expected
    assert prepared.repairs == {"clipped": 1, "ordered": 1, "no_area": 2, "merged": 1}
    assert {entry["file"] for entry in prepared.summary["repairs"]} == {"images/train/b.jpg"}
    assert "2  boxes with no area, dropped" in capsys.readouterr().err


def test_an_image_stays_when_its_only_box_goes(source):
    source.yolo().write(B, "1 0.5 0.5 0 0")
    assert source.prepare().images["b"] == []


@pytest.mark.parametrize(
    ("size", "boxes", "repair"),
    [
        ((40, 20), [("dog", 0, 0, 10, 5)], "scaled"),
        ((160, 120), None, "misfit"),  # the box fits, but may be that of a stretched copy
        ((12, 64), None, "misfit"),
        ((40, 80), None, "misfit"),
    ],
)
def test_an_image_that_is_not_its_declared_size(source, size, boxes, repair):
    source.coco().image("train/b.jpg", size=size)
    prepared = source.prepare()
    assert (prepared.images.get("b"), prepared.repairs) == (boxes, {repair: 1})


def test_a_declared_size_that_the_boxes_overrun_is_wrong(source):
    source.coco().edit("train/labels.json", lambda file: file["images"][1].update(width=12))
    prepared = source.prepare()
    assert (prepared.images["b"], prepared.repairs) == ([("dog", 0, 0, 20, 10)], {"wrong_size": 1})


def names_by_split(source, out, **options):
    dataset = prepare(source.root, out, **options)
    splits = map(dataset.split, dataset.splits)
    return {s.name: sorted(Path(s.file_name(i)).stem for i in range(len(s))) for s in splits}


def test_one_label_file_keeps_the_splits_of_its_images_folders(source, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    assert names_by_split(source.coco(labels="all.json"), out) == {
        "train": ["a", "b"],
        "val": ["c"],
    }
    assert names_by_split(source, out, whole=True) == {"val": ["a", "b", "c"]}


def test_a_further_label_file_with_images_of_its_own_is_read(source, tmp_path_factory):
    source.coco().image("more/d.jpg")
    extra = json.loads((source.root / "val/labels.json").read_text())
    extra["images"][0]["file_name"] = "d.jpg"
    source.write("more/batch2.json", extra)
    assert names_by_split(source, tmp_path_factory.mktemp("out"))["train"] == ["a", "b", "d"]


def test_a_validation_image_is_no_test_image(source, tmp_path_factory):
    source.coco()
    shutil.copytree(source.root / "val", source.root / "test")
    assert list(names_by_split(source, tmp_path_factory.mktemp("out"))) == ["train", "val"]


def test_an_archive_beside_images_is_reported(source):
    source.coco().write("batch2.zip", b"")
    assert source.prepare().repairs == {"unused_file": 1}


def test_a_few_unreadable_images_are_skipped_and_many_are_an_error(source):
    add_images(source.yolo(), 20)
    source.write("images/train/b.jpg", source.picture("b")[:900])
    prepared = source.prepare()
    assert "b" not in prepared.images
    assert prepared.images["a"] == source.SCENE["train"]["a"]
    assert [(e["kind"], e["file"]) for e in prepared.summary["repairs"]] == [
        ("unreadable", "images/train/b.jpg")
    ]
    for number in range(6):
        source.write(f"images/train/0-{number}.jpg", b"")
    with pytest.raises(UserError, match="7 of 23 images cannot be read"):
        source.prepare()


def test_one_image_cannot_be_split(source):
    add_images(source, 1)
    with pytest.raises(UserError, match="too few labelled images"):
        source.prepare()


def test_a_validation_image_is_kept_out_of_training_whatever_its_name_or_metadata(source):
    source.yolo().write("images/train/b.jpg", source.picture("c", comment="copied"))
    prepared = source.prepare()
    assert {split: list(images) for split, images in prepared.scene.items()} == {
        "train": ["a"],
        "val": ["c"],
    }
    assert "images/val/c.jpg" in prepared.summary["repairs"][0]["reason"]
    source.write("images/train/a.jpg", source.picture("c"))
    with pytest.raises(UserError, match="Every training image is also in validation"):
        source.prepare()


def test_the_summary_counts_and_measures(source):
    prepared = source.coco().prepare()
    assert prepared.summary["splits"]["train"]["classes"] == {
        "cat": {"images": 1, "boxes": 1},
        "dog": {"images": 2, "boxes": 2},
    }
    # At 40 px the training boxes are 16x8, 20x15 and 10x5.
    sizes = box_sizes(prepared.dataset.split("train"), 40)
    assert (sizes["median"], sizes["tiny"], sizes["small"]) == (11.3, 0.3333, 1)
    lines = describe(prepared.dataset, prepared.summary, 40)
    assert lines[1].split() == ["all", "2", "/", "3", "1", "/", "2"]
    with Image.open(prepared.dataset.path / "samples.jpg") as sheet:
        assert sheet.size == (1280, 320)


def test_names_stay_text(source):
    names = ["<b>=cat@1/2</b>", "猫 [red]\x1b[2J"]
    source.yolo().write("data.yaml", f"names: {json.dumps(names, ensure_ascii=False)}")
    odd = os.fsdecode(b"<i>=caf\xe9")
    source.image(f"images/train/{odd}.jpg".replace(odd, "x")).rename(
        source.root / f"images/train/{odd}.jpg"
    )
    prepared = source.prepare()
    assert list(prepared.dataset.classes) == prepared.summary["classes"] == names
    assert [category["name"] for category in prepared.truth("val")["categories"]] == names
    assert odd in prepared.images
    assert "\x1b" not in "".join(describe(prepared.dataset, prepared.summary, 64))


def test_any_edit_changes_both_fingerprints_even_with_size_and_time_kept(source):
    source.yolo()
    seen = [(source_fingerprint(source.root), open_dataset(source.root).fingerprint)]
    assert source_fingerprint(source.root) == seen[0][0]
    for name, change in {
        B: lambda data: b"0" + data[1:],
        "images/val/c.jpg": lambda data: source.picture("another"),
    }.items():
        path = source.root / name
        before = path.stat()
        path.write_bytes(change(path.read_bytes()))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        seen.append((source_fingerprint(source.root), open_dataset(source.root).fingerprint))
    assert len({value for pair in seen for value in pair}) == 6


def test_open_dataset_prepares_once(source):
    first = open_dataset(source.yolo().root)
    written = (first.path / MANIFEST).stat().st_mtime_ns
    assert open_dataset(source.root).path == open_dataset(first.path).path == first.path
    assert (first.path / MANIFEST).stat().st_mtime_ns == written


def test_the_order_of_work_does_not_change_the_result(source):
    add_images(source.yolo(), 70)
    expected = source.prepare().dataset.fingerprint
    backwards = source.prepare(mapper=lambda function, jobs: map(function, reversed(jobs)))
    assert backwards.dataset.fingerprint == expected


def test_a_prepared_dataset_copies_pickles_and_checks_its_version(source, tmp_path):
    original = source.coco().prepare().dataset
    copy = prepare(original.path, tmp_path / "copy")
    assert copy.fingerprint == original.fingerprint
    train = copy.split("train")
    assert train.data(1) == pickle.loads(pickle.dumps(train)).data(-1) == source.picture("b")
    with pytest.raises(UserError, match="no split 'test', only train, val"):
        copy.split("test")
    source.edit(copy.path / MANIFEST, lambda manifest: manifest.update(format_version=99))
    with pytest.raises(UserError, match="format version 99"):
        Dataset(copy.path)


def test_preparing_again_leaves_no_stale_split(source):
    add_images(source.yolo(), 1, "test")
    out = source.prepare().dataset.path
    assert (out / "test.json").exists()
    (source.root / "images/test/0-0.jpg").unlink()
    source.prepare()
    assert not (out / "test.json").exists()


def test_the_output_never_lands_on_the_users_files(source, tmp_path):
    before = source.yolo().snapshot()
    for out, message in {source.root / "out": "never written to", tmp_path: "holds the"}.items():
        with pytest.raises(UserError, match=message):
            prepare(source.root, out)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/thesis.txt").touch()
    with pytest.raises(UserError, match="holds other files"):
        prepare(source.root, tmp_path / "mine")
    assert source.snapshot() == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_leaves_the_earlier_output(source, tmp_path):
    def onto_a_full_disk(function, jobs):
        return map_in_threads(function, [replace(job, path=Path("/dev/full")) for job in jobs])

    earlier = source.yolo().prepare()
    with pytest.raises(UserError, match="no space left"):
        source.prepare(mapper=onto_a_full_disk)
    assert Dataset(earlier.dataset.path).split("val").data(0) == source.picture("c")
    assert sorted(tmp_path.iterdir()) == [source.root, earlier.dataset.path]


KILLED = """
import os, sys
from scnet.data.prepare import prepare

def die_midway(function, jobs):
    yield function(jobs[0])
    os.kill(os.getpid(), 9)

prepare(sys.argv[1], sys.argv[2], mapper=die_midway)
"""


def test_a_killed_preparation_leaves_no_output_and_succeeds_again(source, tmp_path):
    add_images(source.yolo(), 40)
    before, out = source.snapshot(), tmp_path / "out"
    run = subprocess.run([sys.executable, "-c", KILLED, source.root, out], check=False)
    assert run.returncode == -signal.SIGKILL
    assert not out.exists()
    assert len(prepare(source.root, out).split("train")) == 42
    assert sorted(tmp_path.iterdir()) == [out, source.root]
    assert source.snapshot() == before
