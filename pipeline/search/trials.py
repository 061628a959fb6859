"""The record of one trial."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from scnet.files import read_json, write_json
from scnet.settings import parse


@dataclass
class Trial:
    name: str
    settings: dict[str, Any]  # the changes from the base run
    values: dict[str, Any] = field(default_factory=dict)  # every searched setting, changed or not
    status: Literal["waiting", "complete", "stopped", "failed", "over budget"] = "waiting"
    ap: float | None = None
    halfway_ap: float | None = None
    latency_ms: float | None = None  # with 30 ms between images
    runtime: str | None = None
    hardware: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    run_id: str | None = None
    params: dict[str, Any] = field(default_factory=dict)  # every setting, searched or not
    network: str = ""  # equal for trials that differ in their training only
    back_to_back_ms: float | None = None

    @property
    def point(self) -> tuple[float, float]:
        """(latency in ms, AP) of a trial that was timed. One that never trained scores 0."""
        assert self.latency_ms is not None
        return self.latency_ms, self.ap or 0.0


def write_trials(folder: Path, trials: Iterable[Trial]) -> None:
    write_json(folder / "trials.json", [asdict(trial) for trial in trials])


def read_trials(folder: Path) -> list[Trial]:
    path = folder / "trials.json"
    return [parse(Trial, values, str(path)) for values in read_json(path)]
