from copy import deepcopy

import pytest
import torch
from torch import nn

from scnet.training.muon import Muon
from scnet.training.optimiser import Optimiser
from scnet.training.recipe import Recipe


def test_adam_is_pytorchs_with_its_defaults():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Mish(), nn.Conv2d(4, 2, 1))
    twin, x = deepcopy(network), torch.randn(2, 3, 5, 5)
    ours = Optimiser(network, Recipe(optimiser="adam", weight_decay=0), torch.float32)
    theirs = torch.optim.Adam(twin.parameters())
    for step in range(10):
        for model in (network, twin):
            model.zero_grad()
            model(x).square().sum().backward()
        ours.step(step, 1e-3)
        theirs.step()
    torch.testing.assert_close(network.state_dict(), twin.state_dict())


def first_update(grad):
    kernel = torch.zeros_like(grad, memory_format=torch.channels_last)
    kernel.grad = grad.contiguous(memory_format=torch.channels_last)
    Muon([kernel], torch.float32).step(0, lr=1, weight_decay=0)
    return -kernel.flatten(1)


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (64, 12, 1, 1)])
def test_muon_keeps_the_gradients_singular_vectors_and_evens_out_its_values(shape):
    torch.manual_seed(0)
    left, values, right = torch.linalg.svd(torch.randn(shape).flatten(1), full_matrices=False)
    grad = left * torch.logspace(0, -1.7, len(values)) @ right
    update = first_update(grad.view(shape))
    inner = left.T @ update @ right.T
    torch.testing.assert_close(inner, inner.diagonal().diag(), atol=5e-3, rtol=0)
    assert 0 < inner.diagonal().max() / inner.diagonal().min() < 2.2  # from 50
    assert update.square().mean().sqrt().item() == pytest.approx(0.2)


@pytest.mark.parametrize("size", [0, 1e-40, 1e-24, 1e-14, 1e10])
def test_muon_stays_finite_for_a_layer_with_hardly_any_gradient(size):
    assert first_update(size * torch.randn(8, 8, 3, 3)).abs().max() < 2


@pytest.mark.parametrize("kind", ["muon", "adam"])
def test_a_timm_backbone_moves_at_its_share_of_the_rate(kind):
    own = nn.Conv2d(4, 4, 3).to(memory_format=torch.channels_last)
    timm, before = deepcopy(own), deepcopy(own)
    network = nn.ModuleDict({"backbone": nn.ModuleDict({"body": timm}), "neck": own})
    x = torch.randn(2, 4, 5, 5)
    (own(x).square().sum() + timm(x).square().sum()).backward()
    Optimiser(network, Recipe(optimiser=kind, timm_lr=0.25), torch.float32).step(0, 0.1)
    for start, fast, slow in zip(*(m.parameters() for m in (before, own, timm)), strict=True):
        torch.testing.assert_close(slow - start, (fast - start) / 4)


def test_the_heads_last_layer_moves_at_its_multiple_of_the_rate_and_decays_as_the_rest():
    plain = nn.ModuleDict({"predictor": nn.Conv2d(4, 4, 1)})
    head, before = deepcopy(plain), deepcopy(plain)
    network = nn.ModuleDict({"heads": nn.ModuleList([head]), "neck": plain})
    x = torch.randn(2, 4, 5, 5)
    sum(part["predictor"](x).square().sum() for part in (plain, head)).backward()
    Optimiser(network, Recipe(head_lr=6, weight_decay=0.5), torch.float32).step(0, 0.1)
    for start, slow, fast in zip(*(m.parameters() for m in (before, plain, head)), strict=True):
        decayed = start * (1 - 0.1 * 0.5 * (start.ndim > 1))
        torch.testing.assert_close(fast - decayed, 6 * (slow - decayed))
