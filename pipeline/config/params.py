"""The schema of `params.yaml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Any

from pipeline.cluster.waiting import WAIT_MINUTES
from scnet.config.presets import dotted, read_yaml
from scnet.errors import UserError
from scnet.model.card import RuntimeName
from scnet.settings import optional, parse

_LEAST = {
    **dict.fromkeys(("search.trials", "search.minutes", "finalists.count", "cluster.restarts"), 0),
    "cluster.wait_minutes": 0,
    **dict.fromkeys(("search.seeds", "timing.threads", "cluster.workers"), 1),
    "cluster.trial_workers": 1,
    "release.minutes": 0,
}


@dataclass(frozen=True)
class Data:
    source: Path | None = None  # the stages that read it refuse None
    layout: str | None = None
    ray: bool | None = True


@dataclass(frozen=True)
class Model:
    name: str | None = "sc-nano"  # None: that of `train.from`, or else the budget's choice
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Pretrain:
    source: Path = Path("conf/data/none.yaml")
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Train:
    recipe: str = "fast"
    from_: str = "scratch"
    overrides: dict[str, Any] = field(default_factory=dict)

    @property
    def parent(self) -> str | None:
        """The MODEL to start from, if `from` names one."""
        return None if self.from_ in ("pretrained", "scratch") else self.from_


@dataclass(frozen=True)
class Search:
    preset: str = "default"
    trials: int | None = None
    minutes: float | None = None
    seeds: int = 1
    trial: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Finalists:
    count: int | None = 4
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Accurate:
    encoder: str | None = None
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Release:
    format: RuntimeName = "openvino"
    int8: bool | None = None  # None adds INT8 points to the float ones
    minutes: float | None = optional(None)  # None is the planned share of the whole budget

    def __post_init__(self) -> None:
        if self.int8 and self.format == "torch":
            raise UserError("release.int8 needs release.format to be openvino or onnx.")


@dataclass(frozen=True)
class Timing:
    threads: int | None = None
    node: str | None = None  # a Ray resource


@dataclass(frozen=True)
class Cluster:
    workers: int | None = None
    trial_workers: int = 1
    restarts: int = 3
    storage: str | None = None
    wait_minutes: float = WAIT_MINUTES

    def __post_init__(self) -> None:
        bucket = re.fullmatch(r"s3://[\w.-]+(/[^?*\[@]*)?", self.storage or "")
        if self.storage and not bucket and not Path(self.storage).is_absolute():
            raise UserError(  # without the value, which may hold a key
                "cluster.storage must be an absolute path or s3://BUCKET/PREFIX. Credentials "
                "belong in AWS's own variables or files, since DVC copies settings into dvc.lock."
            )


@dataclass(frozen=True)
class Params:
    name: str = "scnet"
    minutes: float | None = None
    latency_budget_ms: float | None = None
    data: Data = Data()
    model: Model = field(default_factory=Model)
    pretrain: Pretrain = field(default_factory=Pretrain)
    train: Train = field(default_factory=Train)
    search: Search = field(default_factory=lambda: Search(trials=12))
    finalists: Finalists = field(default_factory=Finalists)
    accurate: Accurate = field(default_factory=Accurate)
    release: Release = Release()
    timing: Timing = Timing()
    cluster: Cluster = Cluster()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name):  # it goes into models:/NAME@ALIAS
            raise UserError(f"name may hold letters, digits, '.', '_' and '-', not {self.name!r}.")
        for key in ("minutes", "latency_budget_ms"):
            if (value := getattr(self, key)) is not None and value <= 0:
                raise UserError(f"{key} must be above 0, not {value}.")
        if self.minutes is None:
            self._check_without_budget()
        for key, least in _LEAST.items():
            if (value := attrgetter(key)(self)) is not None and value < least:
                raise UserError(f"{key} must be at least {least}, not {value}.")

    def _check_without_budget(self) -> None:
        if self.search.trials is None and self.search.minutes is None:
            raise UserError("the search needs a budget: set search.trials or search.minutes.")
        if self.finalists.count is None:
            raise UserError("finalists.count needs a number, unless minutes is set.")
        if self.accurate.encoder:
            raise UserError("accurate.encoder needs a time budget: set minutes.")

    def own_lengths(self) -> list[str]:
        """The settings that give a stage its own length, in place of a share of `minutes`."""
        sections = {
            "train": self.train.overrides,
            "search": vars(self.search),
            "search.trial": self.search.trial,
            "finalists": self.finalists.overrides,
            "accurate": self.accurate.overrides,
            "release": vars(self.release),
        }
        lengths = ("minutes", "epochs", "trials")
        return [
            f"{name}.{key}" for name, own in sections.items() for key in lengths if own.get(key)
        ]


# In these sections every other key overrides a setting of the named model or recipe.
_OPEN_SECTIONS = {
    "model": Model,
    "pretrain": Pretrain,
    "train": Train,
    "finalists": Finalists,
    "accurate": Accurate,
}


def read_params(path: Path) -> Params:
    """Read the file's own keys. `make_plan` checks the overrides and the presets they name."""
    if not (values := read_yaml(path)):
        raise UserError(
            f"{path} has no settings. Restore it, with `git restore {path.name}` if it was "
            "committed, or copy one from a new project."
        )
    for name, section in _OPEN_SECTIONS.items():
        if isinstance(values.get(name), Mapping):
            own = {item.name.rstrip("_") for item in fields(section)} - {"overrides"}
            rest = {key: value for key, value in values[name].items() if key not in own}
            values[name] = {key: values[name][key] for key in own & set(values[name])}
            values[name]["overrides"] = dotted(rest)
    return parse(Params, values, path.name)
