"""Checks the CUDA path against the CPU, then times it. It needs a GPU and no data.

    python -m benchmarks.cuda [MODEL [IMAGE]]

Without a model it uses sc-59 at 608 px with random weights, and a generated square image.
"""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from scnet.errors import UserError
from scnet.inference.agreement import HALF, INT8, generated_image, require_agreement
from scnet.inference.detector import Detector, as_array
from scnet.inference.latency import measure
from scnet.inference.torch_runtime import TorchRuntime
from scnet.model.card import ModelCard
from scnet.model.network import SCNet, build
from scnet.model.weights import load_network


def random_model(image: np.ndarray) -> tuple[SCNet, ModelCard]:
    """Its norms are fitted to `image`, and its threshold lets 100 cells through to Soft-NMS."""
    torch.manual_seed(0)
    network, numbers = build("sc-59", 80), tuple(range(80))
    pixels = torch.tensor(image).permute(2, 0, 1)[None] / 255
    torch.optim.swa_utils.update_bn([pixels], network)
    card = ModelCard(network.spec, tuple(map(str, numbers)), numbers, 608, nms="gaussian")
    scores = TorchRuntime(network, card).proposals(image)[1]
    return network.eval(), replace(card, threshold=float(np.sort(scores)[-101]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path)
    parser.add_argument("image", nargs="?", type=Path)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        raise UserError("PyTorch finds no GPU.")
    image = as_array(options.image) if options.image else generated_image((608, 608))
    network, card = load_network(options.model) if options.model else random_model(image)
    reference = TorchRuntime(network, card)
    # The second image replays the first one's graph, and the third needs a graph of its own.
    images = [image, image[::-1], image[: len(image) // 2]]
    limit = HALF if options.model else INT8  # random weights amplify rounding
    for graphs in (False, True):
        detector = Detector.from_network(network.cuda(), card, graphs=graphs)
        difference = require_agreement(reference, detector.runtime, images, limit)
        boxes = [len(side(image).scores) for side in (Detector(reference), detector)]
        figures = {"graphs": graphs, "difference": str(difference), "cpu_and_gpu_boxes": boxes}
        print(json.dumps(figures | asdict(measure(detector, [image], seconds=3))), flush=True)


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"Error: {error}")
