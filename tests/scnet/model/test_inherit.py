from dataclasses import replace

import pytest
import torch

import scnet
from scnet.model.inherit import inherit
from scnet.model.spec import MODELS

SPEC = replace(MODELS["sc-32"], width=0.25)


def trained(spec, classes):
    torch.manual_seed(0)
    network = scnet.build(spec, classes)
    for _ in range(20):
        network(torch.rand(4, 3, 64, 64))
    return network.eval()


def test_a_wider_child_computes_what_its_parent_did():
    parent, child = trained(SPEC, 2), scnet.build(replace(SPEC, width=0.5), 2).eval()
    inherit(child, "ab", parent, "ab")
    x = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(child(x), parent(x), atol=1e-4, rtol=1e-4)


def test_a_new_block_with_a_skip_starts_by_passing_its_input_on():
    parent = trained(MODELS["sc-nano"], 2)
    child = scnet.build(replace(MODELS["sc-nano"], neck_block=(2, 1, 2)), 2)
    inherit(child, "ab", parent, "ab")
    x = torch.randn(4, 48, 8, 8)
    assert 0 < (child.neck.blocks[0](x) - x).norm() < 0.1 * x.norm()


@pytest.mark.parametrize("guided", [False, True])
def test_boxes_keep_their_size_when_guided_anchoring_comes_or_goes(guided):
    parent = trained(replace(SPEC, guided_anchoring=guided), 2)
    child = scnet.build(replace(SPEC, guided_anchoring=not guided), 2).eval()
    inherit(child, "ab", parent, "ab")
    x = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(child(x), parent(x), atol=0.02, rtol=0)


def test_the_head_keeps_the_rows_of_classes_with_the_same_name():
    parent, child = trained(SPEC, 3), scnet.build(SPEC, 3).eval()
    fresh = child.heads[0].predictor.weight[5].clone()
    inherit(child, ["dog", "new", "cat"], parent, ["cat", "gone", "dog"])
    x = torch.rand(1, 3, 64, 64)
    torch.testing.assert_close(child(x)[0][:, [0, 3, 4, 6]], parent(x)[0][:, [0, 3, 6, 4]])
    any_object = parent.heads[0].predictor.weight[4:].mean(0)
    torch.testing.assert_close(child.heads[0].predictor.weight[5], fresh + any_object)


def test_a_shallower_and_narrower_block_takes_a_slice():
    parent = trained(SPEC, 1)
    child = scnet.build(replace(SPEC, width=0.125, blocks=((2, 1, 1),) * 5), 1)
    inherit(child, "a", parent, "a")
    ours, theirs = (n.backbone.stages[4].block.branches.merged[0].t0 for n in (child, parent))
    width = len(ours.conv.weight)
    assert torch.equal(ours.conv.weight, theirs.conv.weight[:width, :width])
    assert torch.equal(ours.norm.running_var, theirs.norm.running_var[:width])
