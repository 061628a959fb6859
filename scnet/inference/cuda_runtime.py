"""PyTorch on a GPU, in half precision and with CUDA graphs.

Given a network on the CPU it runs the same code in float32, which is how the tests reach it.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from scnet.inference.deploy_model import DeployModel
from scnet.inference.runtime import Runtime
from scnet.model.card import ModelCard
from scnet.model.network import SCNet

_GRAPHS = 32
_WARM_UP = 3


class CudaRuntime(Runtime):
    """With `graphs`, the first image of each shape records a CUDA graph that later ones replay."""

    name = "PyTorch CUDA fp16"
    batch = 8

    def __init__(self, network: SCNet, card: ModelCard, *, graphs: bool) -> None:
        super().__init__(card)
        self.device = next(network.parameters()).device
        self.on_gpu = self.device.type == "cuda"
        self.model = DeployModel(network, torch.float16 if self.on_gpu else torch.float32)
        self.model.to(memory_format=torch.channels_last)
        self.graphs = graphs and self.on_gpu
        self._recorded = lru_cache(_GRAPHS)(self._record)

    def forward(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        images = torch.from_numpy(pixels)
        # A batch keeps the GPU busy without a graph, and each batch size would need its own.
        if self.graphs and len(images) == 1:
            graph, given, outputs = self._recorded(images.shape)
            given.copy_(images)
            graph.replay()
        else:
            outputs = self._run(images.to(self.device))
        return [output.cpu().numpy() for output in outputs]

    def hardware(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.on_gpu else super().hardware()

    def _run(self, pixels: Tensor) -> Sequence[Tensor]:
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return self.model(pixels)

    def _record(self, shape: torch.Size) -> tuple[torch.cuda.CUDAGraph, Tensor, Sequence[Tensor]]:
        """A graph for one shape, with the tensors that it reads and writes."""
        given = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        tuned = torch.backends.cudnn.flags(enabled=True, benchmark=True)
        with torch.cuda.device(self.device), tuned:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):  # cuDNN must choose its kernels before the recording
                for _ in range(_WARM_UP):
                    self._run(given)
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                outputs = self._run(given)
        return graph, given, outputs
