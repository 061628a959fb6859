"""Metrics as lines for a terminal."""

from collections.abc import Mapping, Sequence

from scnet.evaluation.coco import UNDEFINED
from scnet.evaluation.verdicts import FEW_OBJECTS, ClassFigures
from scnet.text import printable

HEADINGS = {
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "ap_small": "small",
    "ap_medium": "medium",
    "ap_large": "large",
}


def fraction(value: float) -> str:
    """Three decimals, or a dash where COCO has no figure."""
    return "-" if value == UNDEFINED else f"{value:.3f}"


def summary_table(metrics: Mapping[str, float]) -> str:
    rows = (HEADINGS.values(), [fraction(metrics[name]) for name in HEADINGS])
    return "\n".join("".join(f"{cell:<8}" for cell in row).rstrip() for row in rows)


def class_table(classes: Mapping[str, ClassFigures], absent: Sequence[str] = ()) -> str:
    """The figures by class, best AP first. `absent` names the classes that have no objects."""
    lines = [f"{'AP':<8}{'AP50':<8}{'precision':<11}{'recall':<8}{'objects':<9}class"]
    for name, own in sorted(classes.items(), key=lambda item: -item[1].ap):
        objects = f"{own.objects}{'*' * own.too_few}"
        rates = f"{own.ap:<8.3f}{own.ap50:<8.3f}{own.precision:<11.3f}{own.recall:<8.3f}"
        lines.append(f"{rates}{objects:<9}{printable(name)}")
    if any(own.too_few for own in classes.values()):
        lines.append(f"* Under {FEW_OBJECTS} objects, which is too few to judge the class.")
    if absent:
        lines.append(printable(f"No objects to judge by: {', '.join(absent)}"))
    return "\n".join(lines)
