"""The speed/accuracy plot of the paper's Figure 10."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from matplotlib.transforms import Bbox

from scnet.errors import UserError
from scnet.evaluation import published
from scnet.evaluation.plots import STYLE
from scnet.files import read_json, staged_file
from scnet.outputs import CREATOR

FORMATS = (".png", ".svg", ".pdf")
_SIDES = (
    (6, 0, "left", "center"),
    (-6, 0, "right", "center"),
    (0, 5, "center", "bottom"),
    (0, -5, "center", "top"),
)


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
                # Frames a second are counted back to back, as the published ones are.
                float(point.get("latency", {}).get("median_ms", point["latency_ms"])),
                str(point.get("hardware", "hardware not stated")),
            )
            for point in read_json(path)
        ]
    except UserError:
        raise
    except AttributeError, KeyError, TypeError, ValueError:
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
    with rc_context(STYLE), staged_file(out) as staging:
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
        figure.draw_without_rendering()  # the layout decides where the points lie
        _spread_labels(axes)
        figure.savefig(staging, dpi=150, metadata={"Creator": CREATOR})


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
    for name, speed, ap in marks:
        colour = line.get_color()
        axes.annotate(name, (speed, ap), (0, 0), textcoords="offset points", color=colour, size=8)


def _spread_labels(axes: Axes) -> None:
    """Put each label on the side of its point where it covers the fewest points and labels."""
    labels = [text for text in axes.texts if isinstance(text, Annotation)]
    centres = (axes.transData.transform(label.xy) for label in labels)
    taken = [Bbox([centre - 4, centre + 4]) for centre in centres]

    def put(label: Annotation, side: tuple[int, int, str, str]) -> Bbox:
        label.set(position=side[:2], horizontalalignment=side[2], verticalalignment=side[3])
        return label.get_window_extent()

    for label in labels:
        clashes = [put(label, side).count_overlaps(taken) for side in _SIDES]
        taken.append(put(label, _SIDES[clashes.index(min(clashes))]))
