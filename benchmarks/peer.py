"""Ultralytics, the peer, at its best settings. It is installed only for these benchmarks."""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness import CORES, WORK, Figures
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import SCORE_FLOOR
from scnet.evaluation.limits import COCO_LIMIT
from scnet.files import write_json

# Its defaults are poor on short runs. Its bfloat16 and channels-last options refuse a CPU.
TUNED: dict[str, Any] = {
    "batch": 16,
    "nbs": 16,
    "optimizer": "AdamW",
    "lr0": 3e-3,
    "warmup_epochs": 1,
    "cache": "ram",
    "amp": False,
    "deterministic": False,
    "val": False,
    "plots": False,
}

(WORK / "peer-settings").mkdir(parents=True, exist_ok=True)
os.environ.update(
    YOLO_OFFLINE="1",
    YOLO_AUTOINSTALL="0",
    YOLO_VERBOSE="false",
    YOLO_CONFIG_DIR=str(WORK / "peer-settings"),
)


def yolo(model: str | Path) -> Any:
    """The peer's model object, from a name such as "yolo11n.yaml" or from weights."""
    from ultralytics import YOLO, settings

    # The peer exports through this name, which PyTorch 2.16 no longer makes public.
    vars(torch.jit).setdefault("trace", torch.jit._trace.trace)
    settings.update(mlflow=False, raytune=False, dvc=False, sync=False)  # it finds ours installed
    return YOLO(str(model), task="detect")


def as_yolo_data(dataset: Dataset) -> Path:
    """The same images, labels and splits, in the peer's layout. Returns its data.yaml."""
    root = WORK / "peer-data" / dataset.fingerprint
    if (root / "data.yaml").exists():
        return root / "data.yaml"
    for name in ("train", "val"):
        split = dataset.split(name)
        for kind in ("images", "labels"):
            (root / kind / name).mkdir(parents=True, exist_ok=True)
        for index in range(len(split)):
            boxes, labels, crowd = split.objects(index)
            boxes = boxes / np.tile(split.sizes[index], 2)
            middles, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
            rows = np.column_stack([labels, middles, sizes])[~crowd]
            np.savetxt(root / "labels" / name / f"{index}.txt", rows, fmt="%g")
            (root / "images" / name / f"{index}.jpg").write_bytes(split.data(index))
    layout = {"train": "images/train", "val": "images/val", "names": dataset.classes}
    write_json(root / "data.yaml", {"path": str(root), **layout})
    return root / "data.yaml"


def train(
    model: str, dataset: Dataset, out: Path, *, size: int, minutes: float, **options: Any
) -> Figures:
    """Train from scratch into `out`/weights/best.pt. Its time leaves out start-up and caching."""
    network = yolo(f"{model}.yaml")
    moments: list[float] = []

    def start(trainer: Any) -> None:
        torch.set_num_threads(CORES)  # it would leave one core idle
        moments.append(time.perf_counter())

    network.add_callback("on_train_start", start)
    network.add_callback("on_train_batch_end", lambda _: moments.append(time.perf_counter()))
    network.train(
        data=as_yolo_data(dataset), imgsz=size, time=minutes / 60, device="cpu",
        project=out.parent, name=out.name, exist_ok=True, **(TUNED | options),
    )  # fmt: skip
    loader = network.trainer.train_loader
    images = round((len(moments) - 1) / len(loader) * len(loader.dataset))
    return {"images": images, "seconds": round(moments[-1] - moments[0], 2)}


def training_samples(dataset: Dataset, *, size: int, cached: bool) -> Any:
    """Its training set, with the default mosaic and other augmentation."""
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    settings: Any = get_cfg(overrides={"imgsz": size, "cache": "ram" if cached else False})
    images = as_yolo_data(dataset).parent / "images" / "train"
    names = {"names": dict(enumerate(dataset.classes)), "nc": len(dataset.classes), "channels": 3}
    return build_yolo_dataset(settings, str(images), TUNED["batch"], names)


def detections(network: Any, dataset: Dataset, size: int | list[int], **options: Any) -> np.ndarray:
    """The validation split's (K, 7) rows [image_id, x, y, w, h, score, category_id]."""
    split, rows = dataset.split("val"), []
    for index in range(len(split)):
        bgr = np.ascontiguousarray(split.image(index)[..., ::-1])
        (result,) = network.predict(
            bgr, imgsz=size, conf=SCORE_FLOOR, max_det=COCO_LIMIT, verbose=False, **options
        )
        found = result.boxes.data.cpu().numpy().astype(np.float64)
        found[:, 2:4] -= found[:, :2]
        found[:, 5] = np.take(dataset.category_ids, found[:, 5].astype(int))
        rows.append(np.insert(found, 0, split.image_ids[index], axis=1))
    return np.concatenate(rows)
