"""The pictures that a training run leaves in its model folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.evaluation import sheet
from scnet.evaluation.evaluate import Evaluation, summarise
from scnet.evaluation.gallery import mistakes_sheet
from scnet.evaluation.mistakes import confusions, matrix, review
from scnet.outputs import FileKind, holds

CURVES, CONFUSIONS, MISTAKES = PICTURES = "curves.png", "confusions.png", "mistakes.jpg"


def check_pictures(folder: Path) -> None:
    for path in (folder / name for name in PICTURES):
        if path.exists() and not holds(path, FileKind.PICTURES):
            raise UserError(f"Training writes {path}, and that file is not scnet's. Move it away.")


def delete_pictures(folder: Path) -> None:
    """Those of an earlier model."""
    for path in (folder / name for name in PICTURES):
        if holds(path, FileKind.PICTURES):
            path.unlink()


def write_report(
    folder: Path, dataset: Dataset, rows: np.ndarray, history: Mapping[str, Any]
) -> Evaluation:
    """`rows` are those of `detect_split` on the validation split."""
    from scnet.evaluation.plots import plot_confusions, plot_curves

    result = summarise(dataset, "val", rows)
    outcomes = review(dataset, "val", rows, result.threshold)
    plot_curves(folder / CURVES, history, result)
    pairs = confusions(outcomes)
    plot_confusions(folder / CONFUSIONS, matrix(pairs, dataset.classes), result.threshold)
    sheet.save(folder / MISTAKES, mistakes_sheet(dataset.split("val"), dataset.classes, outcomes))
    return result
