import pytest
import torch
from torch import nn
from torch.nn import functional as F

from scnet.model.cmbn import CmBN
from scnet.model.dropblock import DropBlock
from scnet.model.mish import Mish


def test_mish_and_its_gradient_are_pytorchs():
    x = torch.linspace(-100, 100, 20001, requires_grad=True)
    ours, theirs = Mish()(x), F.mish(x)
    torch.testing.assert_close(ours, theirs)
    grads = [torch.autograd.grad(y.sum(), x)[0] for y in (ours, theirs)]
    torch.testing.assert_close(*grads, atol=1e-5, rtol=1e-5)


def test_cmbn_uses_all_mini_batches_of_the_step_so_far():
    torch.manual_seed(0)
    norm, whole = CmBN(3).double(), nn.BatchNorm2d(3).double()
    nn.init.normal_(norm.weight)
    for _ in range(2):  # the second step must not see the first
        pieces = [(n + n * torch.randn(n, 3, 4, 5)).double().requires_grad_() for n in (2, 1, 3)]
        norm.begin_step()
        for index, x in enumerate(pieces):
            seen = torch.cat([*(earlier.detach() for earlier in pieces[:index]), x])
            expected = F.batch_norm(seen, None, None, norm.weight, norm.bias, True)[-len(x) :]
            found, slope = norm(x), torch.randn_like(x)
            torch.testing.assert_close(found, expected)
            inputs = x, norm.weight, norm.bias
            grads = [torch.autograd.grad(y, inputs, slope) for y in (found, expected)]
            torch.testing.assert_close(*grads)
        norm.end_step()
        whole(torch.cat(pieces))
        torch.testing.assert_close(norm.running_mean, whole.running_mean)
        torch.testing.assert_close(norm.running_var, whole.running_var)


def test_cmbn_keeps_full_precision_statistics_for_bfloat16_maps():
    x = (5 + torch.randn(4, 3, 8, 8)).bfloat16().contiguous(memory_format=torch.channels_last)
    norm = CmBN(3, momentum=1)
    norm.begin_step()
    for piece in x.requires_grad_().chunk(2):
        norm(piece).sum().backward()
    norm.end_step()
    torch.testing.assert_close(norm.running_mean, x.detach().float().mean((0, 2, 3)))


@pytest.mark.parametrize("size", [1, 3, 7])
def test_dropblock_drops_whole_squares_at_its_rate_and_keeps_the_mean(size):
    torch.manual_seed(0)
    layer, x = DropBlock(), torch.ones(8, 64, 20, 24)
    layer.rate, layer.size = 0.1, size
    y = layer(x)
    dropped = (y == 0).float()
    assert dropped.mean().item() == pytest.approx(0.1, abs=0.02)
    assert y.mean().item() == pytest.approx(1, abs=1e-3)
    square = torch.ones(1, 1, size, size)
    whole = F.conv2d(dropped.view(-1, 1, 20, 24), square) > size**2 - 0.5
    covered = F.conv_transpose2d(whole.float(), square) > 0.5
    assert torch.equal(covered.view_as(x), dropped.bool())
    assert layer.eval()(x) is x


def test_dropblock_shrinks_to_a_small_map():
    torch.manual_seed(0)
    layer = DropBlock()
    layer.rate, layer.size = 0.5, 7
    dropped = (layer(torch.ones(4, 16, 2, 2)) == 0).sum((2, 3))
    assert set(dropped.flatten().tolist()) == {0, 4}
