"""The speed/accuracy plot of the paper's Figure 10."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from scnet.errors import UserError
from scnet.evaluation import published
from scnet.files import read_json, staged_file

FORMATS = (".png", ".svg", ".pdf")
# Names are the user's text, so a pair of dollar signs in one is not a formula.
_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}


@dataclass(frozen=True)
class Measured:
    name: str
    ap: float
    latency_ms: float
    hardware: str


def read_points(path: Path) -> list[Measured]:
    """The points of a `frontier.json`, or of any JSON list with the same keys."""
    try:
        points = [
            Measured(
                str(point["name"]),
                float(point["ap"]),
                float(point["latency_ms"]),
                str(point.get("hardware", "hardware not stated")),
            )
            for point in read_json(path)
        ]
    except UserError:
        raise
    except (KeyError, TypeError, ValueError):
        points = []
    if not points or not all(0 <= p.ap <= 1 and 0 < p.latency_ms < math.inf for p in points):
        raise UserError(
            f'{path} must be a list of points, each with a "name", an "ap" from 0 to 1 '
            'and a positive "latency_ms".'
        )
    return points


def plot_tradeoff(out: Path, points: Sequence[Measured], *, with_published: bool) -> None:
    """Draw AP against frames a second. Published detectors are hollow, and the legend says so."""
    if out.suffix.lower() not in FORMATS:
        raise UserError(f"Cannot write a plot to {out}. Use one of {', '.join(FORMATS)}.")
    with rc_context(_STYLE), staged_file(out) as staging:  # type: ignore[arg-type]
        figure = Figure(figsize=(9, 6), layout="constrained")
        axes = figure.subplots()
        if with_published:
            _draw_published(axes)
        for hardware in dict.fromkeys(point.hardware for point in points):
            own = sorted((p for p in points if p.hardware == hardware), key=lambda p: p.latency_ms)
            marks = [(p.name, 1000 / p.latency_ms, 100 * p.ap) for p in own]
            _draw(axes, marks, label=f"Measured: {hardware}", linestyle="")
        if with_published and points:
            axes.set_title("Points compare only where their data and hardware are the same")
        axes.set(xscale="log", xlabel="Frames a second", ylabel="AP (%)")
        axes.margins(0.12, 0.08)
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        figure.legend(loc="outside lower center", frameon=False)
        figure.savefig(staging, dpi=150)


def _draw_published(axes: Axes) -> None:
    legend = f"Published ({published.SOURCE}): {published.DATA}, {published.HARDWARE}"
    for place, family in enumerate(dict.fromkeys(row.family for row in published.TABLE_4)):
        rows = [row for row in published.TABLE_4 if row.family == family]
        _draw(
            axes,
            [(f"{family} {row.variant}", row.fps, row.ap_percent) for row in rows],
            label=legend if place == 0 else "",
            color="dimgrey",
            markerfacecolor="white",
            linestyle=":",
        )


def _draw(axes: Axes, marks: Sequence[tuple[str, float, float]], **style: str) -> None:
    _, speeds, aps = zip(*marks, strict=True)
    (line,) = axes.plot(speeds, aps, marker="o", linewidth=0.8, **style)  # type: ignore[arg-type]
    for name, *place in marks:
        axes.annotate(
            name,
            (place[0], place[1]),
            xytext=(0, 6),
            textcoords="offset points",
            ha="center",
            color=line.get_color(),
            fontsize=8,
        )
