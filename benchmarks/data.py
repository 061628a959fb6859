"""Preparation and loading at COCO's size, on real photographs, and past each limit.

SCNET_DATASETS=... python -m benchmarks.data [scale] [photographs] [training] [limits]
"""

import json
import os
import resource
import shutil
import struct
import sys
import time
import zipfile
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import psutil

from benchmarks.harness import CORES, WORK, Figures, case, isolated, source
from scnet.data import limits
from scnet.data.images import SUFFIXES, decode
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset, is_prepared
from scnet.files import staged_folder

HOME = WORK / "data"
COCO_IMAGES, COCO_BOXES, COCO_VAL_IMAGES = 118_000, 860_000, 5_000
TRAINING_SIZE = 128
EPOCHS = 3
MEMORY_CAP = 2 << 30
MIB = 1 << 20


def generated(divisor: int) -> Path:
    """A set in COCO's layout with 1/`divisor` of its images and boxes, outlines included."""
    root = HOME / f"coco-{divisor}"
    if not root.exists():
        with staged_folder(root) as folder:
            rng = np.random.default_rng(0)
            for split, images in (("train2017", COCO_IMAGES), ("val2017", COCO_VAL_IMAGES)):
                boxes = COCO_BOXES * images // COCO_IMAGES
                _write_split(folder, split, images // divisor, boxes // divisor, rng)
    return root


def _write_split(root: Path, split: str, images: int, boxes: int, rng: np.random.Generator) -> None:
    (root / split).mkdir()
    (root / "annotations").mkdir(exist_ok=True)
    for number in range(images):
        pixels = cv2.resize(rng.integers(0, 255, (6, 8, 3), np.uint8), (64, 48))
        cv2.imwrite(str(root / split / f"{number:012d}.jpg"), pixels)
    head = {
        "categories": [{"id": own, "name": f"class {own}"} for own in range(1, 81)],
        "images": [
            {"id": number, "file_name": f"{number:012d}.jpg", "width": 64, "height": 48}
            for number in range(images)
        ],
    }
    outline = json.dumps([rng.uniform(100, 400, 54).round(2).tolist()])  # about COCO's bytes a box
    corners = rng.uniform((0, 0, 4, 4), (32, 24, 32, 24), (boxes, 4)).round(2).tolist()
    rows = zip(rng.integers(images, size=boxes), rng.integers(1, 81, boxes), corners, strict=True)
    with (root / "annotations" / f"instances_{split}.json").open("w") as file:
        file.write(json.dumps(head)[:-1] + ',"annotations":[')
        for own, (image, category, box) in enumerate(rows):
            file.write(
                f'{"," if own else ""}{{"segmentation":{outline},"area":{box[2] * box[3]},'
                f'"iscrowd":0,"image_id":{image},"bbox":{box},"category_id":{category},"id":{own}}}'
            )
        file.write("]}")


def run_prepare(dataset: Path, out: Path, *options: str, cap: int | None = None) -> Figures:
    """Time `scnet prepare`, and follow the memory of its whole process tree."""
    shutil.rmtree(out, ignore_errors=True)
    command = [Path(sys.executable).with_name("scnet"), "prepare", dataset, "--out", out, *options]
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (cap, cap)) if cap else None
    with (HOME / "prepare.log").open("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, stdout=log, stderr=log, preexec_fn=limit)
        while process.poll() is None:
            with suppress(psutil.Error):  # a process ended while it was being read
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        seconds = time.perf_counter() - started
        log.seek(0)
        said = log.read()
    return {
        "seconds": round(seconds, 2),
        "peak_mib": peak // MIB,
        "made": out.exists(),
        "said": said,
    }


def scale(*options: str) -> Figures:
    tenth, whole = (run_prepare(generated(d), HOME / f"prepared-{d}", *options) for d in (10, 1))
    assert tenth["made"] and whole["made"], tenth["said"] + whole["said"]
    return {
        "tenth_seconds": tenth["seconds"],
        "whole_seconds": whole["seconds"],
        "ratio": round(whole["seconds"] / tenth["seconds"], 1),
        "whole_peak_mib": whole["peak_mib"],
    }


def photographs(name: str) -> Figures:
    """Whole preparations against reading and decoding the same files, turn and turn about."""
    paths = [path for path in source(name).rglob("*") if path.suffix.lower() in SUFFIXES]

    def decode_some(first: int) -> None:
        for path in paths[first::CORES]:
            decode(path.read_bytes())

    def decode_all() -> None:
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(decode_some, range(CORES)))

    def prepare_all() -> None:
        prepare(source(name), HOME / "photographs")

    turns = [(_seconds(decode_all), _seconds(prepare_all)) for _ in range(5)]
    decoded, prepared = (len(paths) / median(side) for side in zip(*turns, strict=True))
    rates = {"decoded_per_second": round(decoded), "prepared_per_second": round(prepared)}
    return {"images": len(paths), **rates, "share": round(prepared / decoded, 2)}


def _seconds(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def prepared_whole() -> Path:
    out = HOME / "prepared-1"
    return out if is_prepared(out) else prepare(generated(1), out).path


def first_step(dataset: Path) -> Figures:
    """From the call that opens the shards to the checkpoint after the first step."""
    from scnet.model.spec import named
    from scnet.training.recipe import Recipe
    from scnet.training.run import Event, Run, train

    def stop(event: Event) -> None:
        raise InterruptedError(event.step)

    shutil.rmtree(HOME / "state", ignore_errors=True)
    recipe = Recipe(size=TRAINING_SIZE, epochs=1, checkpoint_seconds=1e-6)
    started = time.perf_counter()
    try:
        train(Run(dataset, named("sc-nano"), recipe), HOME / "model", HOME / "state", stop)
    except InterruptedError as stopped:
        return {"seconds": round(time.perf_counter() - started, 2), "step": stopped.args[0]}
    raise AssertionError("training ended with no checkpoint")


def loaders() -> list[psutil.Process]:
    """The loader processes are the children of a fork server."""
    return [loader for child in psutil.Process().children() for loader in child.children()]


def loader_memory(dataset: Path) -> Figures:
    """The most that a loader process has written to, and has mapped at all, after each epoch."""
    from scnet.data.cache import ImageCache
    from scnet.data.loader import BatchPlan, ClassMap, DetectionBatches, load_batches
    from scnet.training.recipe import Recipe
    from scnet.training.schedule import augmentation

    split, batch = Dataset(dataset).split("train"), 64
    steps, how = len(split) // batch, augmentation(Recipe(), 10, 0.5)
    classes = ClassMap(np.arange(80), 80)
    batches = DetectionBatches(ImageCache(split, TRAINING_SIZE), classes, batch=batch, seed=0)
    plans = (
        BatchPlan(step, (range(batch),), TRAINING_SIZE, 1, how) for step in range(EPOCHS * steps)
    )
    figures: Figures = {"own_mib": [], "resident_mib": []}
    for step, _ in enumerate(load_batches(batches, plans, processes=CORES, pinned=False), 1):
        if step % steps == 0:
            maps = [child.memory_maps() for child in loaders()]
            figures["own_mib"].append(max(sum(m.private_dirty for m in own) for own in maps) // MIB)
            figures["resident_mib"].append(max(sum(m.rss for m in own) for own in maps) // MIB)
    return figures


def _too_many_pixels(root: Path) -> None:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    side, packer = 40_000, zlib.compressobj(1)
    rows = b"".join(packer.compress(bytes(side // 8 + 1)) for _ in range(side)) + packer.flush()
    parts = b"IHDR" + struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), b"IDAT" + rows, b"IEND"
    (root / "a.jpg").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))


def _too_many_rows(root: Path) -> None:
    (root / "a.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 1_000_000)


def _too_many_annotations(root: Path) -> None:
    (root / "a.txt").unlink()
    box = '{"image_id":1,"category_id":1,"bbox":[1,1,2,2]}'
    (root / "a.json").write_text(f'{{"images":[],"annotations":[{",".join([box] * 3_000_000)}]}}')


def _entities(root: Path) -> None:
    (root / "a.txt").unlink()
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (root / "a.xml").write_text(
        f'<!DOCTYPE annotation [<!ENTITY e0 "ha">{laughs}]><annotation>&e10;</annotation>'
    )


def _expansion(root: Path) -> None:
    (root / "a.jpg").unlink()
    with (
        zipfile.ZipFile(root / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("a.jpg", "w", force_zip64=True) as member,
    ):
        for _ in range(3 << 10):
            member.write(bytes(MIB))


def _nesting(root: Path) -> None:
    inner = root / "a.jpg"
    for depth in range(limits.ARCHIVE_NESTING + 20):
        with zipfile.ZipFile(root / f"{depth}.zip", "w") as archive:
            archive.write(inner, inner.name)
        inner.unlink()
        inner = root / f"{depth}.zip"


EXCESSES: dict[str, Callable[[Path], object]] = {
    "pixels": _too_many_pixels,
    "yolo_boxes": _too_many_rows,
    "coco_boxes": _too_many_annotations,
    "xml_entities": _entities,
    "expansion": _expansion,
    "nesting": _nesting,
    "image_bytes": lambda root: os.truncate(root / "a.jpg", 3 << 30),
    "label_bytes": lambda root: os.truncate(root / "a.txt", 3 << 30),
}


def refusal(name: str) -> Figures:
    """A sound one-image set, spoilt in one way, prepared with its address space capped."""
    root = HOME / "excess"
    shutil.rmtree(root, ignore_errors=True)
    root.mkdir(parents=True)
    cv2.imwrite(str(root / "a.jpg"), np.zeros((32, 32, 3), np.uint8))
    (root / "a.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    EXCESSES[name](root)
    figures = run_prepare(root, HOME / "refused", cap=MEMORY_CAP)
    shutil.rmtree(root)
    return figures


def main(groups: list[str]) -> None:
    HOME.mkdir(parents=True, exist_ok=True)
    if "scale" in groups:
        case("data-scale", scale)
        case("data-scale-ray", partial(scale, "--ray"))
    if "photographs" in groups:
        for name in ("aquarium", "bccd", "chess", "coco_tiny160", "imagenette"):
            case(f"data-photographs-{name}", partial(photographs, name))
    if "training" in groups:
        case("data-first-step", lambda: isolated(first_step, prepared_whole()))
        case("data-loader-memory", lambda: isolated(loader_memory, prepared_whole()))
    if "limits" in groups:
        for name in EXCESSES:
            case(f"data-limit-{name}", partial(refusal, name))


if __name__ == "__main__":
    main(sys.argv[1:] or ["scale", "photographs", "training", "limits"])
