"""Folds norms into their convolutions, for inference."""

from copy import deepcopy
from typing import TypeVar

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from scnet.model.conv import ConvBlock

M = TypeVar("M", bound=nn.Module)


def folded[M: nn.Module](network: M) -> M:
    """A copy that gives the same output as `network.eval()`, and cannot be trained."""
    network = deepcopy(network).eval().requires_grad_(False)
    for block in network.modules():
        if isinstance(block, ConvBlock) and isinstance(norm := block.norm, nn.BatchNorm2d):
            assert norm.running_mean is not None and norm.running_var is not None
            block.conv.weight, block.conv.bias = fuse_conv_bn_weights(
                block.conv.weight, None, norm.running_mean, norm.running_var, norm.eps,
                norm.weight, norm.bias,
            )  # fmt: skip
            block.norm = nn.Identity()
    return network
