"""The curves and the confusion matrix of a training run, as pictures."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from warnings import catch_warnings

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scnet.data.draw import legible_name
from scnet.evaluation.evaluate import THRESHOLDS, Evaluation, sweep
from scnet.evaluation.mistakes import Matrix
from scnet.files import staged_file
from scnet.outputs import CREATOR

# Names are the user's text, so a pair of dollar signs in one is not a formula.
STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "font.size": 9}
_NAMED_CURVES = 10  # matplotlib has ten colours
_NAME_LENGTH = 24


def plot_curves(out: Path, history: Mapping[str, Any], result: Evaluation) -> None:
    """The loss and AP over the run, and precision and recall of the weights that it kept."""
    with _figure(out, (11, 8.5)) as figure:
        figure.subplots_adjust(0.06, 0.06, 0.98, 0.96, 0.16, 0.24)
        loss, validation, by_class, by_threshold = panels = figure.subplots(2, 2).ravel()
        for key, axes, rows in (
            ("loss", loss, history["losses"]),
            ("ap", validation, history["validations"]),
            ("ap50", validation, history["validations"]),
        ):
            steps, values = ([row[name] for row in rows] for name in ("step", key))
            axes.plot(steps, values, marker="o" if len(rows) < 30 else "", label=key.upper())
        loss.set(title="Training loss", xlabel="Step")
        validation.set(title="Validation", xlabel="Step", xlim=(0, None), ylim=(0, None))
        validation.legend(frameon=False)
        _precision_and_recall(by_class, result)
        _thresholds(by_threshold, result)
        for axes in panels:
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)


def plot_confusions(out: Path, matrix: Matrix, threshold: float) -> None:
    """Each cell has its count. Its shade is its share of the row."""
    names = [_short(name, index) for index, name in enumerate(matrix.names)]
    shares = matrix.counts / matrix.counts.sum(axis=1, keepdims=True).clip(1)
    side = 4 + 0.35 * len(names)
    with _figure(out, (side, side), layout="tight") as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for row, column in zip(*matrix.counts.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            count = str(matrix.counts[row, column])
            axes.text(column, row, count, ha="center", va="center", color=colour)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Found as", ylabel="Labelled as", title=f"At threshold {threshold:.3f}")


def _precision_and_recall(axes: Axes, result: Evaluation) -> None:
    """With many classes, the weakest have the colours and the names."""
    ranked = sorted(result.classes.items(), key=lambda item: item[1].ap50)
    lines, names = axes.plot(THRESHOLDS, result.mean_curve, "black", lw=2.5, zorder=4), ["mean"]
    for name, own in reversed(ranked[:_NAMED_CURVES]):
        lines += axes.plot(THRESHOLDS, result.curves[name], ":" if own.too_few else "-")
        note = " (too few objects)" if own.too_few else ""
        names.append(f"{_short(name, result.names.index(name))} {own.ap50:.2f}{note}")
    for name, _ in ranked[_NAMED_CURVES:]:
        axes.plot(THRESHOLDS, result.curves[name], "lightgrey", lw=0.6, zorder=1)
    axes.legend(lines, names, fontsize=8, loc="best")
    axes.set(title="By class, with AP50", xlabel="Recall", ylabel="Precision")
    axes.set(xlim=(0, 1), ylim=(0, 1.02))


def _thresholds(axes: Axes, result: Evaluation) -> None:
    verdicts = result.verdicts
    rates = sweep(verdicts.scores, verdicts.right, verdicts.objects.sum(), THRESHOLDS)
    for name, values in rates.items():
        axes.plot(THRESHOLDS[: len(values)], values, label=name.capitalize())
    axes.axvline(result.threshold, color="grey", ls="--", label=f"Chosen: {result.threshold:.3f}")
    axes.legend(frameon=False)
    axes.set(title="All classes, at IoU 0.5", xlabel="Threshold", xlim=(0, 1), ylim=(0, 1.02))


def _short(name: str, index: int) -> str:
    name = legible_name(name, index)
    return name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 1]}…"


@contextmanager
def _figure(out: Path, size: tuple[float, float], **options: Any) -> Iterator[Figure]:
    # The warnings are about letters that the font lacks.
    with rc_context(STYLE), catch_warnings(action="ignore"), staged_file(out) as staging:
        yield (figure := Figure(figsize=size, **options))
        figure.savefig(staging, dpi=110, metadata={"Creator": CREATOR})
