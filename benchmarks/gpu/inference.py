"""Prediction on a GPU, on a generated square image."""

from dataclasses import asdict, replace

import numpy as np
import torch

from benchmarks.harness import Figures
from scnet.inference.agreement import HALF, INT8, generated_image, require_agreement
from scnet.inference.detector import Detector
from scnet.inference.latency import measure
from scnet.inference.torch_runtime import TorchRuntime
from scnet.model.card import ModelCard
from scnet.model.network import SCNet, build
from scnet.model.weights import load_network
from scnet.pretrained import pretrained_folder


def random_model(name: str, image: np.ndarray) -> tuple[SCNet, ModelCard]:
    """Its norms are fitted to `image`, and its threshold lets 100 cells through to Soft-NMS."""
    torch.manual_seed(0)
    network, numbers = build(name, 80), tuple(range(80))
    pixels = torch.tensor(image).permute(2, 0, 1)[None] / 255
    torch.optim.swa_utils.update_bn([pixels], network)
    card = ModelCard(network.spec, tuple(map(str, numbers)), numbers, 608, nms="gaussian")
    scores = TorchRuntime(network, card).proposals(image)[1]
    return network.eval(), replace(card, threshold=float(np.sort(scores)[-101]))


def checked_and_timed(model: str) -> Figures:
    """A model that has no pretrained weights gets random ones, and runs at 608 px."""
    image, folder = generated_image((608, 608)), pretrained_folder(model)
    network, card = load_network(folder) if folder else random_model(model, image)
    reference = TorchRuntime(network, card)
    # The second image replays the first one's graph, and the third needs a graph of its own.
    images = [image, image[::-1], image[: len(image) // 2]]
    limit = HALF if folder else INT8  # random weights amplify rounding
    figures: Figures = {"size": card.size}
    for name, graphs in {"eager": False, "graphs": True}.items():
        detector = Detector.from_network(network.cuda(), card, graphs=graphs)
        difference = require_agreement(reference, detector.runtime, images, limit)
        latency = measure(detector, [image], seconds=2)
        figures[name] = {"difference": str(difference)} | asdict(latency)
    return figures
