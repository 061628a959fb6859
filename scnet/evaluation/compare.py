"""Two detectors' boxes side by side on the same images (the paper's Figure 9)."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from scnet.data.draw import draw
from scnet.data.letterbox import size_of
from scnet.evaluation.sheet import Panel, arrange, to_panel
from scnet.inference.detector import Detector
from scnet.inference.pictures import as_array


def comparison_sheet(
    detectors: Sequence[tuple[str, Detector]],
    images: Iterable[Path | np.ndarray],
    threshold: float | None = None,
) -> np.ndarray:
    """One RGB picture with a row for each image and a column for each named detector."""
    return arrange(
        [[_panel(name, model, image, threshold) for name, model in detectors] for image in images]
    )


def _panel(
    name: str, detector: Detector, source: Path | np.ndarray, threshold: float | None
) -> Panel:
    image = as_array(source, detector.card.pixel_range)
    found, panel = detector(image, threshold=threshold), to_panel(image)
    boxes = found.boxes * np.tile(np.divide(size_of(panel), size_of(image)), 2)
    picture = draw(panel, boxes, found.labels, detector.classes, found.scores)
    return f"{name}: {len(boxes)} found", picture
