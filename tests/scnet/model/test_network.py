import math
from dataclasses import replace
from itertools import product

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import scnet
from scnet.model.backbone import ResidualDown
from scnet.model.conv import Style
from scnet.model.fold import folded
from scnet.model.fpn import SPP, SCFusion
from scnet.model.head import Head
from scnet.model.spec import MODELS

PAPER = ["sc-32", "sc-47", "sc-59"]
TINY = replace(MODELS["sc-32"], width=0.125)


def counts(spec):
    with torch.device("meta"):
        network = scnet.build(spec, 80)
    convolutions = sum(isinstance(module, nn.Conv2d) for module in network.modules())
    return sum(weight.numel() for weight in network.parameters()), convolutions


@pytest.mark.parametrize("name", PAPER)
def test_the_papers_models_give_3549_proposals_of_84_channels(name):
    with torch.no_grad():
        maps = scnet.build(name, num_classes=80).eval()(torch.zeros(1, 3, 416, 416))
    assert [tuple(level.shape) for level in maps] == [(1, 84, side, side) for side in (52, 26, 13)]
    assert sum(level[0, 0].numel() for level in maps) == 3549


@pytest.mark.parametrize("name", PAPER)
def test_a_name_is_its_depths_plus_ten(name):
    assert f"sc-{10 + sum(sum(block[1:]) for block in MODELS[name].blocks)}" == name


def test_nano_has_one_to_two_million_parameters():
    assert 1e6 < counts(MODELS["sc-nano"])[0] < 2e6


@pytest.mark.parametrize("spec", [*MODELS.values(), TINY])
def test_the_control_detector_matches_in_size(spec):
    control = replace(spec, control=True)
    assert counts(control) == pytest.approx(counts(spec), rel=0.05)
    with torch.device("meta"):
        backbone = scnet.build(control, 1).backbone
    assert not any(isinstance(module, scnet.SCBlock) for module in backbone.modules())


def test_decoding_is_equation_3():
    torch.manual_seed(0)
    maps = [torch.randn(1, 6, 64 // stride, 96 // stride) for stride in (8, 16, 32)]
    expected = []
    for level, stride in zip(maps, (8, 16, 32), strict=True):
        for y, x in product(*map(range, level.shape[2:])):
            tx, ty, tw, th, *logits = level[0, :, y, x].tolist()
            bx, by = 1 / (1 + math.exp(-tx)) + x, 1 / (1 + math.exp(-ty)) + y
            bw, bh = math.exp(tw), math.exp(th)
            corners = [bx - bw / 2, by - bh / 2, bx + bw / 2, by + bh / 2]
            expected.append([stride * value for value in corners] + logits)
    decoded = torch.cat(scnet.build(TINY, 2).decode(maps), -1)[0]
    torch.testing.assert_close(decoded, torch.tensor(expected), atol=1e-4, rtol=1e-5)


def test_guided_anchoring_multiplies_the_size_by_the_anchor_with_two_more_convolutions():
    torch.manual_seed(0)
    guided, plain = (Head(8, 2, Style(), guided=on) for on in (True, False))
    convolutions = [sum(isinstance(m, nn.Conv2d) for m in h.modules()) for h in (guided, plain)]
    assert convolutions[0] == convolutions[1] + 2
    x = torch.randn(1, 8, 4, 4)
    y, anchor = guided(x)
    raw = guided.predictor(guided.tower(x) * 2 * torch.sigmoid(guided.guide.adapt(anchor)))
    torch.testing.assert_close(y[:, 2:4].exp(), anchor.exp() * raw[:, 2:4].exp())
    torch.testing.assert_close(y[:, 4:], raw[:, 4:])


def test_spp_is_max_pools_of_5_9_and_13():
    spp, x = SPP(4, Style()).eval(), torch.randn(1, 4, 15, 17)
    pools = [F.max_pool2d(x, kernel, 1, kernel // 2) for kernel in (5, 9, 13)]
    torch.testing.assert_close(spp(x), spp.exit(torch.cat([x, *pools], 1)))


def test_the_residual_block_activates_after_the_skip():
    block, x = ResidualDown(4, 8, Style()).eval(), torch.randn(1, 4, 6, 6)
    main = F.conv2d(x, block.main.conv.weight, stride=2, padding=1)
    skip = F.conv2d(x.view(1, 4, 3, 2, 3, 2).mean((3, 5)), block.shortcut.conv.weight)
    torch.testing.assert_close(block(x), F.mish(main + skip), atol=1e-4, rtol=1e-4)


def test_fusion_for_f5_merges_n5_then_n4_then_n3():
    fusion = SCFusion(2, [16, 24, 32], Style()).eval()
    n3, n4, n5 = torch.randn(1, 16, 8, 8), torch.randn(1, 24, 4, 4), torch.randn(1, 32, 2, 2)
    entry, merge = fusion.entries, fusion.branches.merged
    f = merge[0](entry[0](n5))
    f = merge[1](torch.cat([entry[1](F.max_pool2d(n4, 2)), f], 1))
    f = merge[2](torch.cat([entry[2](F.max_pool2d(n3, 4)), f], 1))
    torch.testing.assert_close(fusion([n3, n4, n5]), fusion.combine(f, n5))


@pytest.mark.parametrize("spec", [TINY, MODELS["sc-nano"]])
def test_folding_removes_the_norms_and_keeps_the_output(spec):
    torch.manual_seed(0)
    network, x = scnet.build(spec, 3), torch.rand(4, 3, 64, 64)
    for _ in range(20):
        network(x)
    copy = folded(network)
    assert not any(isinstance(module, nn.BatchNorm2d) for module in copy.modules())
    torch.testing.assert_close(copy(x), network.eval()(x), atol=1e-4, rtol=1e-4)
