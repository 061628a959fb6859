"""The fused kernels against PyTorch's: on a GPU if there is one, else in Triton's interpreter."""

import os
from copy import deepcopy

import pytest
import torch

from scnet.model.conv import ConvBlock, Style

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"


def step(block, batches, slopes):
    """Two mini-batches, whose gradients arrive as a part of a concatenation and as a plain map."""
    gathers = hasattr(block.norm, "begin_step")
    if gathers:
        block.norm.begin_step()
    first, second = (block(x) for x in batches)
    if gathers:
        block.norm.end_step()
    loss = (torch.cat([first, first.detach()], 1) * slopes[0]).sum() + (second * slopes[1]).sum()
    grads = torch.autograd.grad(loss, [*batches, *block.parameters()])
    return first, second, *grads, block.norm.running_mean, block.norm.running_var


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("style", "activate", "channels"),
    [(Style("mish", "cmbn"), True, 72), (Style("relu", "batch"), True, 24), (Style(), False, 8)],
)
def test_a_fused_block_is_the_plain_one(style, activate, channels, monkeypatch):
    fused = pytest.importorskip("scnet.training.fused")
    monkeypatch.setattr(fused, "_SUMMERS", 2)  # so that each takes several tiles
    torch.manual_seed(0)

    def random(*shape):
        return torch.randn(shape, device=DEVICE).contiguous(memory_format=torch.channels_last)

    plain = ConvBlock(8, channels, style, activate=activate).to(DEVICE)
    for values in (plain.norm.weight, plain.norm.bias, plain.norm.running_mean):
        torch.nn.init.normal_(values, std=3)
    ours = deepcopy(plain)
    ours.fused = fused.normalise_and_activate
    batches = [(random(n, 8, 11, 13) + n).requires_grad_() for n in (3, 2)]
    slopes = random(3, 2 * channels, 11, 13), random(2, channels, 11, 13).contiguous()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found, expected = (step(block, batches, slopes) for block in (ours, plain))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=2e-3)
