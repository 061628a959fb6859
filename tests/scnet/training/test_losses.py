import math

import pytest
import torch
from torchvision import ops

from scnet.model.decode import cells, decode_boxes, flatten
from scnet.training.aligned_targets import aligned_targets
from scnet.training.candidates import BatchObjects
from scnet.training.losses import detection_loss, focal_loss, quality_loss
from scnet.training.overlap import giou, iou

NONE = BatchObjects.from_rows(torch.zeros(0, 6))
BOTH = torch.ones(2, dtype=torch.bool)


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def equation_5(logit, y):
    p = sigmoid(logit)
    return -((1 - p) ** 2) * math.log(p) if y == 1 else -((1 - y) ** 4) * p**2 * math.log(1 - p)


def random_maps(channels):
    return [torch.randn(1, channels, side, side, requires_grad=True) for side in (8, 4, 2)]


@pytest.mark.parametrize("y", [0, 0.3, 0.99, 1])
def test_the_focal_loss_is_equation_5(y):
    logits = torch.linspace(-12, 12, 49, dtype=torch.float64)
    found = focal_loss(logits, torch.full_like(logits, y))
    assert found.tolist() == pytest.approx([equation_5(logit, y) for logit in logits.tolist()])


@pytest.mark.parametrize(("logit", "y"), [(-3, 0), (2, 0), (0.5, 0.8), (-1, 1)])
def test_the_quality_loss_is_cross_entropy_times_the_squared_error(logit, y):
    p = sigmoid(logit)
    expected = -((y - p) ** 2) * (y * math.log(p) + (1 - y) * math.log(1 - p))
    assert quality_loss(*torch.tensor([logit, y]).double()).item() == pytest.approx(expected)


def test_overlaps_are_torchvisions():
    torch.manual_seed(0)
    a, b = (ops.box_convert(1 + 50 * torch.rand(200, 4), "xywh", "xyxy") for _ in range(2))
    torch.testing.assert_close(iou(a, b), ops.box_iou(a, b).diagonal())
    torch.testing.assert_close(giou(a, b), ops.generalized_box_iou(a, b).diagonal())


def test_the_whole_paper_loss_of_one_small_object_written_out():
    torch.manual_seed(0)
    maps, anchors = random_maps(6), random_maps(2)
    box = torch.tensor([[12.0, 24, 32, 36]])  # 20 by 12, centred in column 2, row 3 of stride 8
    objects = BatchObjects(box, torch.tensor([1]), torch.tensor([0]))
    tx, ty, tw, th, _, own = maps[0][0, :, 3, 2].tolist()
    every = [logit for level in maps for logit in level[0, 4:].flatten().tolist()]
    expected = sum(equation_5(logit, 0) for logit in every) - equation_5(own, 0)
    expected += equation_5(own, 1)
    for t in (tx, ty):
        expected -= 0.75 * math.log(sigmoid(t)) + 0.25 * math.log(1 - sigmoid(t))
    expected += 0.1 * (abs(math.exp(tw) - 20 / 8) + abs(math.exp(th) - 12 / 8))
    found = 8 * torch.tensor([[2 + sigmoid(tx), 3 + sigmoid(ty), math.exp(tw), math.exp(th)]])
    expected += 1 - ops.generalized_box_iou(ops.box_convert(found, "cxcywh", "xyxy"), box).item()
    for anchor, size in zip(anchors[0][0, :, 3, 2].tolist(), (20, 12), strict=True):
        error = abs(anchor - math.log(size / 8))
        expected += error**2 / 2 if error < 1 else error - 0.5
    loss = detection_loss(maps, anchors, objects, NONE, BOTH, kind="paper", centre="cell")
    assert loss.item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["paper", "aligned"])
def test_a_crowd_is_neither_object_nor_background(kind):
    maps = random_maps(6)
    crowd = BatchObjects.from_rows(torch.tensor([[0.0, 0, 32, 64, 1, 0]]))
    detection_loss(maps, [], NONE, crowd, BOTH, kind=kind, centre="cell").backward()
    grad = maps[0].grad[0]
    assert not grad[5, :, :4].any() and not grad[:4].any()
    assert grad[5, :, 4:].all() and grad[4].all()


@pytest.mark.parametrize("kind", ["paper", "aligned"])
def test_a_class_without_labels_is_not_background(kind):
    maps = random_maps(6)
    detection_loss(
        maps, [], NONE, NONE, torch.tensor([True, False]), kind=kind, centre="free"
    ).backward()
    assert all(level.grad[0, 4].all() and not level.grad[0, 5].any() for level in maps)


def test_the_aligned_loss_and_its_gradient_are_those_of_the_dense_formula():
    torch.manual_seed(0)
    maps = [(3 * level).detach().requires_grad_() for level in random_maps(6)]
    rows = torch.tensor([[12.0, 24, 32, 36, 1, 0], [10, 20, 40, 40, 0, 0], [0, 0, 64, 60, 1, 0]])
    objects, flat, grid = BatchObjects.from_rows(rows), flatten(maps), cells(maps)
    targets = aligned_targets(objects, flat, grid, 64, "free")
    wanted, expected = torch.zeros(len(grid), 2), 0
    for box, label, *own in zip(objects.boxes, objects.labels, *targets, strict=True):
        for cell, weight, score in zip(*own, strict=True):
            wanted[cell, label] += score
            found = decode_boxes(flat[0, cell, :4], grid[cell], "free")
            expected += 1.5 * weight * (1 - ops.generalized_box_iou(found[None], box[None]).sum())
    expected += quality_loss(flat[0, :, 4:], wanted).sum()
    loss = detection_loss(maps, [], objects, NONE, BOTH, kind="aligned", centre="free")
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(*(torch.autograd.grad(y, maps) for y in (loss, expected)))
