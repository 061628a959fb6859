"""PyTorch on a CPU. It stays in float32, because exports are checked against it."""

from collections.abc import Sequence

import numpy as np
import torch

from scnet.inference.deploy_model import DeployModel
from scnet.inference.runtime import Runtime
from scnet.machine import hold_torch_to_quota
from scnet.model.card import ModelCard
from scnet.model.network import SCNet

_BATCH_PIXELS = 8 * 256 * 256  # larger batches fall out of the cache and are no quicker


class TorchRuntime(Runtime):
    name = "PyTorch fp32"

    def __init__(self, network: SCNet, card: ModelCard) -> None:
        super().__init__(card)
        hold_torch_to_quota()
        self.batch = max(1, _BATCH_PIXELS // card.size**2)
        self.model = DeployModel(network).cpu()
        self.model.to(memory_format=torch.channels_last)

    def forward(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            return [output.numpy() for output in self.model(torch.from_numpy(pixels))]
