"""The computation that every runtime runs: from 8-bit pixels to one proposed box for each cell."""

import torch
from torch import Tensor, nn

from scnet.model.fold import folded
from scnet.model.network import SCNet


class DeployModel(nn.Module):
    """A folded copy of a network, with normalisation before it and decoding after it."""

    def __init__(self, network: SCNet, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = folded(network).to(dtype).requires_grad_(False)
        self.dtype = dtype
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(N, H, W, 3) uint8 RGB to boxes (N, A, 4) xyxy, scores (N, A) and labels (N, A)."""
        # Scaling before the permutation leaves the pixels channels-last, and saves two copies.
        images = (pixels.to(self.dtype) * (1 / 255)).permute(0, 3, 1, 2)
        boxes, logits = self.network.decode(self.network(images))
        # `max` is faster in PyTorch, but it exports as two passes over the logits.
        best, labels = logits.topk(1) if torch.jit.is_tracing() else logits.max(2, keepdim=True)
        return boxes, best.flatten(1).sigmoid(), labels.flatten(1).int()
