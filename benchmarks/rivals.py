"""What the search is held against: plain runs, alone or several at once as its trials are."""

import os
import random
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import scnet
from benchmarks.harness import CORES, WORK, Figures, case, isolated
from benchmarks.trained import coco_ap
from pipeline.cluster.resources import trial_resources
from pipeline.config.search_space import Space
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.evaluation.evaluate import detect_split
from scnet.inference.export import export
from scnet.training.run import Run, train

SHARE = trial_resources([{"CPU": CORES}])


def random_changes(space: Space) -> Iterator[dict[str, Any]]:
    """The preset's guesses, and then without end one of them with a few settings drawn evenly."""
    rng = random.Random(0)
    yield from space.initial_points
    while True:
        keys = rng.sample(list(space.choices), space.changes)
        yield rng.choice(space.initial_points) | {k: rng.choice(space.choices[k]) for k in keys}


def alone(prefix: str, run: Run) -> Figures:
    """Like `side_by_side`, for one run on all the cores."""
    return isolated(_saved, prefix, run)


def side_by_side(prefix: str, runs: Sequence[Run]) -> list[Figures]:
    """Each run's `ap`, and its export as `model`. One that fails scores 0, and has none."""
    with (
        patch.dict(os.environ, OMP_NUM_THREADS=str(SHARE.cpus)),
        ProcessPoolExecutor(SHARE.count, mp_context=get_context("spawn")) as pool,
    ):
        return list(pool.map(partial(_saved, prefix), runs))


def _saved(prefix: str, run: Run) -> Figures:
    out = WORK / "models" / f"{prefix}-{run.fingerprint}"
    return case(out.name, partial(_exported, run, out))


def _exported(run: Run, out: Path) -> Figures:
    shutil.rmtree(out, ignore_errors=True)  # a resumed run is no fair timing
    try:
        metrics = train(run, out / "trained", out / "state")
        export(out / "trained", out / "export", "openvino")
    except UserError as error:
        return {"ap": 0, "seconds": 0, "error": str(error)}
    data = Dataset(run.dataset)
    scores = coco_ap(data, detect_split(scnet.load(out / "export"), data, "val"))
    return scores | {
        "steps": metrics["steps"],
        "seconds": metrics["seconds"],
        "model": str(out / "export"),
    }
