"""The two calls that need MLflow or Ray, and so the only ones from `scnet` into `pipeline`.

They are looked up when they are made, so everything else runs without that package.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scnet.training.run import Run


def registered_model(uri: str, *, trained: bool) -> Path:
    return resolve_name("pipeline.release.registry:resolve_model")(uri, trained=trained)


def train_with_workers(run: Run, out: Path, states: Path, workers: int) -> dict[str, Any]:
    train = resolve_name("pipeline.training.several_workers:train_with_workers")
    return train(run, out, states, workers)
