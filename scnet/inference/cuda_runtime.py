"""PyTorch on a GPU: half precision, CUDA graphs, and preparation and selection on the device.

Given a network on the CPU it runs the same code in float32, which is how the tests reach it.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms

from scnet.data.letterbox import PAD, Size, fitted, padded, resize_plan, size_of
from scnet.inference.graph import Proposer
from scnet.inference.nms import MAX_CANDIDATES, MAX_DETECTIONS
from scnet.inference.runtime import Detections, Runtime
from scnet.model.card import ModelCard
from scnet.model.network import SCNet

_GRAPHS = 32
_WARM_UP = 3


class CudaRuntime(Runtime):
    """`graphs` records each input shape's kernels once, which pays only in a lasting detector."""

    name = "PyTorch CUDA fp16"
    batch = 8

    def __init__(self, network: SCNet, card: ModelCard, *, graphs: bool) -> None:
        super().__init__(card)
        self.device = next(network.parameters()).device
        self.on_gpu = self.device.type == "cuda"
        self.proposer = Proposer(network, torch.float16 if self.on_gpu else torch.float32)
        self.proposer.to(memory_format=torch.channels_last)
        self.graphs = graphs and self.on_gpu
        self._recorded = lru_cache(_GRAPHS)(self._record)

    def prepare(self, images: Sequence[np.ndarray]) -> Tensor:
        return torch.stack([self._letterbox(image) for image in images])

    def forward(self, pixels: Tensor) -> Sequence[Tensor]:
        # A batch keeps the GPU busy without a graph, and each batch size would need its own.
        if not self.graphs or len(pixels) > 1:
            return self._propose(pixels)
        graph, given, outputs = self._recorded(pixels.shape)
        given.copy_(pixels)
        graph.replay()
        return outputs

    def select(self, threshold: float, boxes: Tensor, scores: Tensor, labels: Tensor) -> Detections:
        scores, index = scores.topk(min(MAX_CANDIDATES, len(scores)))
        rows = torch.cat([boxes[index], scores[:, None], labels[index, None].float()], 1)
        if self.card.nms != "hard":  # Soft-NMS is sequential, so the host finishes it
            found = rows.cpu().numpy()
            return super().select(threshold, found[:, :4], found[:, 4], found[:, 5])
        rows = rows[scores > threshold]
        kept = batched_nms(rows[:, :4], rows[:, 4], rows[:, 5].long(), self.card.nms_iou)
        found = rows[kept[:MAX_DETECTIONS]].cpu().numpy()
        return Detections(found[:, :4], found[:, 4], found[:, 5].astype(np.int64))

    def wait(self) -> None:
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    def proposals(self, image: np.ndarray) -> Sequence[np.ndarray]:
        return [output[0].cpu().numpy() for output in self.forward(self.prepare([image]))]

    def hardware(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.on_gpu else super().hardware()

    def _letterbox(self, image: np.ndarray) -> Tensor:
        """The pixels of `letterbox`, to within rounding, as (H, W, 3) uint8 on the device."""
        size = fitted(size_of(image), self.card.size)
        pixels = torch.from_numpy(np.require(image, requirements=["C", "W"])).to(self.device)
        halvings, x, y = resize_plan(size_of(image), size)
        if halvings or x != 1 or y != 1:
            planes = pixels.float()[None].permute(0, 3, 1, 2)
            if halvings:
                planes = functional.avg_pool2d(planes, 2**halvings)
            pixels = _sample(planes, size, x, y)[0].permute(1, 2, 0).add(0.5).byte()
        width, height = padded(size)
        return functional.pad(pixels, (0, 0, 0, width - size[0], 0, height - size[1]), value=PAD)

    def _propose(self, pixels: Tensor) -> Sequence[Tensor]:
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            return self.proposer(pixels)

    def _record(self, shape: torch.Size) -> tuple[torch.cuda.CUDAGraph, Tensor, Sequence[Tensor]]:
        """A graph for one shape, with the tensors that it reads and writes."""
        given = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(self.device)
        tuned = torch.backends.cudnn.flags(enabled=True, benchmark=True)
        with torch.cuda.device(self.device), tuned:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):  # cuDNN picks its kernels, which it cannot do on record
                for _ in range(_WARM_UP):
                    self._propose(given)
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
                outputs = self._propose(given)
        return graph, given, outputs


def _sample(planes: Tensor, size: Size, x: float, y: float) -> Tensor:
    """(1, 3, H, W) to `size`, bilinearly, in steps of `x` and `y` pixels from the top left."""
    across, down = x * size[0] / planes.shape[3], y * size[1] / planes.shape[2]
    warp = planes.new_tensor([[[across, 0, across - 1], [0, down, down - 1]]])
    grid = functional.affine_grid(warp, [1, 3, size[1], size[0]], align_corners=False)
    return functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
