"""A table's results in the paper's form, with the paper's figures beside ours."""

from collections.abc import Sequence
from statistics import mean, stdev
from typing import Any

from pipeline.config.table import COLUMNS, Table
from pipeline.search.trials import Trial


def summarise(table: Table, trials: Sequence[Trial]) -> dict[str, Any]:
    """The table as plain values: for each row and column, our figure of each seed."""
    by_name = {trial.name: trial for trial in trials}
    runs = [(row, by_name[name]) for name, row, _ in table.runs()]
    rows = [
        {
            "name": row.name,
            "size": row.config.recipe.size,
            "paper": row.paper,
            "ours": {
                column: [_figure(trial, column) for of, trial in runs if of is row]
                for column in table.columns
            },
        }
        for row in table.rows
    ]
    return {
        "title": table.title,
        "cumulative": table.cumulative,
        "columns": list(table.columns),
        "changes": table.reduction,
        "seeds": table.seeds,
        "runtime": runs[0][1].runtime,
        "hardware": runs[0][1].hardware,
        "rows": rows,
    }


def _figure(trial: Trial, column: str) -> float | None:
    """FPS, or AP in percent. COCO's scorer gives -1 for a size that no object has."""
    if column == "fps":
        return 1000 / (trial.back_to_back_ms or trial.point[0])
    return 100 * trial.metrics[column] if trial.metrics[column] >= 0 else None


def render(summary: dict[str, Any]) -> str:
    """Markdown that also reads well in a terminal."""
    cells = _cumulative(summary) if summary["cumulative"] else _by_row(summary)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, line, widths, strict=False)) + " |" for line in cells]
    changes = ", ".join(f"{key}={value}" for key, value in summary["changes"].items())
    seeds = summary["seeds"]
    notes = [
        f"Ours: trained from scratch with {changes or 'no changes'}, on the validation split.",
        f"Mean ± standard deviation of {seeds} seeds." if seeds > 1 else "One seed, so no spread.",
        f"FPS is ours in {summary['runtime']} on {summary['hardware']}.",
        "The paper's figures are for COCO, with ImageNet pretraining, on an RTX 2080 Ti.",
    ]
    if "fps" not in summary["columns"]:
        del notes[2]
    return "\n".join([f"**{summary['title']}**", "", *lines, "", *notes, ""])


def _by_row(summary: dict[str, Any]) -> list[list[str]]:
    columns = summary["columns"]
    cells = [["", "Our input size", *(f"{COLUMNS[column]} (paper)" for column in columns)]]
    for row in summary["rows"]:
        figures = [f"{_ours(row, column)} ({_paper(row, column)})" for column in columns]
        cells.append([row["name"], f"{row['size']} × {row['size']}", *figures])
    return cells


def _cumulative(summary: dict[str, Any]) -> list[list[str]]:
    """Runs as columns, with a tick for each trick that a run has."""
    rows = summary["rows"]
    cells = [["", rows[0]["name"], *(f"+{count}" for count in range(1, len(rows)))]]
    for first, row in enumerate(rows[1:], 1):
        cells.append([row["name"], *("√" if run >= first else "" for run in range(len(rows)))])
    for column in summary["columns"]:
        cells.append([f"{COLUMNS[column]}, ours", *(_ours(row, column) for row in rows)])
        cells.append([f"{COLUMNS[column]}, paper", *(_paper(row, column) for row in rows)])
    return cells


def _ours(row: dict[str, Any], column: str) -> str:
    figures = [figure for figure in row["ours"][column] if figure is not None]
    if not figures:
        return "–"
    # A network is timed once, whatever its seed.
    spread = f" ± {stdev(figures):.1f}" if len(figures) > 1 and column != "fps" else ""
    return f"{mean(figures):.1f}{spread}"


def _paper(row: dict[str, Any], column: str) -> str:
    return f"{row['paper'][column]:.1f}" if column in row["paper"] else "–"
