"""Heat maps of the backbone's and SC-FPN's feature maps (section 4.2, Figure 8)."""

import cv2
import numpy as np
import torch

from scnet.data.letterbox import fitted, letterbox, size_of
from scnet.evaluation.sheet import arrange, to_panel
from scnet.model.network import SCNet

OPACITY = 0.55


def channel_sums(network: SCNet, image: np.ndarray, size: int) -> dict[str, np.ndarray]:
    """P3 to P5 and F3 to F5 for an (H, W, 3) RGB image, each summed over its channels.

    Every map is enlarged to the (h, w) of the image fitted to `size`, and has no padding left.
    """
    pixels = letterbox(image, size)
    batch = torch.tensor(pixels).permute(2, 0, 1)[None] / 255
    with torch.inference_mode():
        features = network.features(batch.to(next(network.parameters()).device))
    width, height = fitted(size_of(image), size)
    return {
        name: cv2.resize(maps[0].sum(0).cpu().numpy(), size_of(pixels))[:height, :width]
        for name, maps in features.items()
    }


def overlay(image: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """An (H, W, 3) RGB image under an (h, w) map: red at its highest, blue at its lowest."""
    scaled = (heat - heat.min()) / (np.ptp(heat) or 1)
    levels = cv2.resize(np.round(255 * scaled).astype(np.uint8), size_of(image))
    colours = cv2.cvtColor(cv2.applyColorMap(levels, cv2.COLORMAP_JET), cv2.COLOR_BGR2RGB)
    return cv2.addWeighted(colours, OPACITY, image, 1 - OPACITY, 0)


def heat_sheet(network: SCNet, image: np.ndarray, size: int) -> np.ndarray:
    """The image and P3 to P5 in one row, above the image and F3 to F5, as one RGB picture."""
    sums, panel = channel_sums(network, image, size), to_panel(image)
    return arrange(
        [
            [(title, panel)]
            + [(n, overlay(panel, heat)) for n, heat in sums.items() if n[0] == row]
            for row, title in (("P", "Backbone"), ("F", "After SC-FPN"))
        ]
    )
