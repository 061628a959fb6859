import pytest
import torch
from torch import nn
from torch.nn import functional as F

import scnet
from scnet.errors import UserError

PAPER_BLOCKS = [(2, 1, 2), (3, 1, 1, 2), (3, 2, 2, 4), (4, 2, 2, 4, 6)]


def T(layer, x):
    """Convolution, normalisation and Mish, written out from the layer's weights alone."""
    x = F.conv2d(x, layer.conv.weight, padding="same")
    x = (x - x.mean((0, 2, 3), True)) / (x.var((0, 2, 3), False, True) + 1e-5).sqrt()
    return x * torch.tanh(torch.log(1 + torch.exp(x)))


def repeated(layers, times, x):
    assert len(layers) == times
    for layer in layers:
        x = T(layer, x)
    return x


@pytest.mark.parametrize("shape", [*PAPER_BLOCKS, (1, 3), (3, 0, 0, 0)])
def test_the_block_is_equations_1_and_2(shape):
    torch.manual_seed(0)
    block, x = scnet.SCBlock(96, shape).double(), torch.randn(2, 96, 5, 7).double()
    (w, *d), own, merged = shape, block.branches.own, block.branches.merged
    reduced = T(block.entry, x)
    parts = reduced.chunk(w, 1)
    f = repeated(merged[0], d[0], parts[0])
    for i in range(1, w):
        joined = torch.cat([repeated(own[i], d[i - 1], parts[i]), f], 1)
        f = repeated(merged[i], d[i] - d[i - 1], joined)
        assert f.shape[1] == (i + 1) * reduced.shape[1] // w
    halves = T(block.combine.halve_f, f), T(block.combine.halve_x, reduced)
    assert [half.shape[1] for half in halves] == [reduced.shape[1] // 2] * 2
    torch.testing.assert_close(block(x), T(block.combine.exit, torch.cat(halves, 1)))
    assert block(x).shape == x.shape


def test_kernels_are_1_or_3_with_he_initialisation():
    torch.manual_seed(0)
    for conv in scnet.SCBlock(512, (4, 2, 2, 4, 6)).modules():
        if isinstance(conv, nn.Conv2d):
            assert conv.kernel_size in ((1, 1), (3, 3))
            expected = (2 / conv.weight[0].numel()) ** 0.5
            assert conv.weight.std().item() == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    ("shape", "reason"),
    [((3, 2, 2), "needs 3 depths"), ((2, 2, 1), "falling"), ((0,), "at least 1"), ((1, -1), "neg")],
)
def test_an_impossible_block_is_refused_with_the_reason(shape, reason):
    with pytest.raises(UserError, match=reason):
        scnet.SCBlock(64, shape)
