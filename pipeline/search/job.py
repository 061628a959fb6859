"""One trial's training, as a Ray Tune worker runs it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scnet.training.run import Event, Run, train

HALFWAY = 0.45  # a validation from here on counts as the one halfway


@dataclass(frozen=True)
class Job:
    run: Run
    out: Path
    state: Path
    floor: float = 0.0  # the AP below which the trial stops halfway


class _TooWeakError(Exception):
    """Leaves the training loop."""


def run_job(job: Job, report: Callable[[dict[str, Any]], None]) -> None:
    """Report each event of the run, and last how it ended: its `status` and what goes with it."""
    outcome: dict[str, Any] = {}

    def observe(event: Event) -> None:
        report({"step": event.step, "progress": event.progress, "metrics": dict(event.metrics)})
        if "ap" in event.metrics and HALFWAY <= event.progress < 1 and not outcome:
            outcome["halfway_ap"] = event.metrics["ap"]
            if event.metrics["ap"] < job.floor:
                raise _TooWeakError

    try:
        metrics = train(job.run, job.out, job.state, observe)
        numbers = {key: value for key, value in metrics.items() if isinstance(value, int | float)}
        outcome |= {"status": "complete", "ap": metrics["ap"], "metrics": numbers}
    except _TooWeakError:
        outcome |= {"status": "stopped", "ap": outcome["halfway_ap"]}
    except Exception as error:  # whatever one trial meets, the search goes on
        outcome |= {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    report({"outcome": outcome})
    if outcome["status"] != "failed":
        shutil.rmtree(job.state, ignore_errors=True)
