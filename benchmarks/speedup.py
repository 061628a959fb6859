"""Training speed beside an earlier commit's, in turns: python -m benchmarks.speedup COMMIT"""

import io
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import typer

from benchmarks.harness import Figures, case, source
from scnet.files import read_json

ROOT = Path(__file__).parents[1]
CASES = (("bccd", 256), ("aquarium", 640))
TURNS, MINUTES = 2, 0.25


def _images_a_second(checkout: Path, data: str, size: int) -> float:
    """Of a whole `scnet train` from scratch, with its loading, augmentation and validation."""
    has_weights = (checkout / "scnet" / "pretrained").is_dir()
    with tempfile.TemporaryDirectory() as scratch:
        options = ["--out", f"{scratch}/model", "--size", str(size), "--minutes", str(MINUTES)]
        options += ["--set", "validations=1", *["--from", "scratch"] * has_weights]
        command = [sys.executable, "-m", "pipeline", "train", str(source(data)), *options]
        subprocess.run(command, cwd=checkout, check=True, capture_output=True)
        metrics = read_json(Path(scratch, "model", "metrics.json"))
    return metrics["images"] / metrics["seconds"]


def compare(earlier: Path, data: str, size: int) -> Figures:
    turns = [[_images_a_second(at, data, size) for at in (ROOT, earlier)] for _ in range(TURNS)]
    now, before = map(median, zip(*turns, strict=True))
    return {"now": round(now, 1), "before": round(before, 1), "ratio": round(now / before, 2)}


def main(commit: str) -> None:
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    with tempfile.TemporaryDirectory() as earlier, tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(earlier, filter="data")
        for data, size in CASES:
            case(f"speedup-{commit}-{data}-{size}px", partial(compare, Path(earlier), data, size))


if __name__ == "__main__":
    typer.run(main)
