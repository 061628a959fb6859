"""A table preset: a fixed list of runs, each with the figures that the paper gives for it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from scnet.config.run_config import RunConfig
from scnet.errors import UserError, suggest
from scnet.settings import parse

COLUMNS = {
    "fps": "FPS",
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "ap_small": "APS",
    "ap_medium": "APM",
    "ap_large": "APL",
}


@dataclass(frozen=True)
class _Row:
    name: str
    set: dict[str, Any] = field(default_factory=dict)
    paper: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Preset:
    title: str
    model: str
    recipe: str
    columns: tuple[str, ...]
    rows: tuple[_Row, ...]
    set: dict[str, Any] = field(default_factory=dict)
    form: Literal["rows", "cumulative"] = "rows"

    def __post_init__(self) -> None:
        for column in (*self.columns, *(key for row in self.rows for key in row.paper)):
            if column not in COLUMNS:
                raise UserError(f"unknown column {column!r}. {suggest(column, COLUMNS)}")
        if not self.rows or len({_slug(row.name) for row in self.rows}) < len(self.rows):
            raise UserError("a table needs rows, each with a name of its own.")


@dataclass(frozen=True)
class Row:
    name: str
    settings: dict[str, Any]
    config: RunConfig
    paper: dict[str, float]  # AP in percent, as printed


@dataclass(frozen=True)
class Table:
    title: str
    base: RunConfig
    reduction: dict[str, Any]
    columns: tuple[str, ...]
    rows: list[Row]
    cumulative: bool  # each row keeps the settings of those before it
    seeds: int

    def runs(self) -> Iterator[tuple[str, Row, RunConfig]]:
        """Each run's name, row and settings. All rows run with one seed before the next seed."""
        for offset in range(self.seeds):
            for row in self.rows:
                seed = row.config.recipe.seed + offset
                yield f"{_slug(row.name)}-seed{seed}", row, row.config.then({"seed": seed}, "seed")


def read_table(
    values: Mapping[str, Any],
    where: str,
    reduction: tuple[str, dict[str, Any]],
    seeds: int,
    root: Path | None = None,
) -> Table:
    """`reduction` is (where the user wrote them, the user's changes to every row)."""
    preset = parse(_Preset, values, where)
    base = RunConfig.of(preset.model, preset.recipe, root)
    base = base.then(base.absolute(preset.set), where).then(reduction[1], reduction[0])
    if base.recipe.size is None:
        raise UserError(f"{where}: a table needs a `size`.")
    cumulative = preset.form == "cumulative"
    rows: list[Row] = []
    for row in preset.rows:
        fixed = {key for key, value in row.set.items() if not isinstance(value, Mapping)}
        if clash := sorted(fixed & set(reduction[1])):
            raise UserError(f"{reduction[0]}: the row {row.name!r} sets {clash[0]} itself.")
        settings = (rows[-1].settings if cumulative and rows else {}) | base.absolute(row.set)
        rows.append(Row(row.name, settings, base.then(settings, where), row.paper))
    return Table(preset.title, base, reduction[1], preset.columns, rows, cumulative, seeds)


def _slug(name: str) -> str:
    return re.sub(r"\W+", "-", name.lower()).strip("-")
