import math

import numpy as np
import pytest
import torch
from torchvision import ops

from scnet.model.decode import cells
from scnet.training.aligned_targets import aligned_targets
from scnet.training.candidates import BatchObjects, touched_cells
from scnet.training.paper_targets import paper_targets, radius


def grid_for(side):
    return cells([torch.zeros(1, 1, side // stride, side // stride) for stride in (8, 16, 32)])


def random_objects(seed, count, side):
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(math.log(3), math.log(side), (count, 2)))
    sizes[0] = side  # the largest radius that there can be
    low = rng.random((count, 2)) * (side - sizes)
    rows = np.column_stack([low, low + sizes, rng.integers(2, size=(count, 2))])
    return BatchObjects.from_rows(torch.tensor(rows, dtype=torch.float32))


def worst_iou(width, height, distance):
    angles = torch.linspace(0, 2 * math.pi, 1441, dtype=torch.float64)
    box = torch.tensor([[0, 0, width, height]], dtype=torch.float64)
    moves = distance * torch.stack([angles.cos(), angles.sin()] * 2, 1)
    return ops.box_iou(box, box + moves).min().item()


@pytest.mark.parametrize(("width", "height"), [(10, 10), (50, 31), (7, 300), (600, 3), (90, 100)])
def test_the_radius_is_the_longest_move_that_keeps_an_iou_of_07(width, height):
    r = radius(torch.tensor([[width, height]], dtype=torch.float32)).item()
    assert worst_iou(width, height, 0.999 * r) > 0.7 > worst_iou(width, height, 1.001 * r)


@pytest.mark.parametrize(("seed", "side"), [(0, 96), (1, 256), (2, 608)])
def test_paper_targets_equal_a_loop_over_objects_and_cells(seed, side):
    objects, grid = random_objects(seed, 30, side), grid_for(side)
    shape = torch.Size([2, len(grid), 2])
    expected, owners = torch.zeros(shape), {}
    for k, (box, label, image) in enumerate(zip(*(v.tolist() for v in objects), strict=True)):
        w, h = box[2] - box[0], box[3] - box[1]
        cx, cy, r = box[0] + w / 2, box[1] + h / 2, radius(torch.tensor([[w, h]])).item()
        own = 8 if w * h < 64**2 else 16 if w * h < 128**2 else 32
        for cell, (x, y, stride) in enumerate(grid.tolist()):
            d = math.hypot((x + 0.5) * stride - cx, (y + 0.5) * stride - cy)
            centre = (cx // stride, cy // stride) == (x, y)
            if stride == own and (centre or d < r):
                value = 1 if centre else math.cos(0.5 * math.pi * d / r)
                expected[image, cell, label] = max(value, expected[image, cell, label])
                owners[image, cell] = max(owners.get((image, cell), (0, 0)), (value, k))
    targets = paper_targets(objects, grid, side, shape)
    torch.testing.assert_close(targets.scores, expected, atol=1e-4, rtol=0)
    found = [
        ((objects.images[k].item(), targets.cells[k, w].item()), k)
        for k, w in targets.weights.nonzero().tolist()
    ]
    assert sorted(found) == sorted((place, k) for place, (_, k) in owners.items())


def test_aligned_targets_give_each_cell_one_object_and_each_object_its_best_iou():
    torch.manual_seed(0)
    objects, grid = random_objects(0, 12, 128), grid_for(128)
    predictions = torch.randn(2, len(grid), 6) * 0.3 + torch.tensor([0, 0, 1, 1, 0, 0])
    targets = aligned_targets(objects, predictions, grid, 128, "free")
    taken = []
    for k, (box, label, image) in enumerate(zip(*objects, strict=True)):
        own = targets.cells[k][targets.weights[k] > 0]
        taken += [(image.item(), cell) for cell in own.tolist()]
        offsets, stride = predictions[image, own, :4], grid[own, 2:]
        boxes = torch.cat([grid[own, :2] + 0.5 + offsets[:, :2], offsets[:, 2:].exp()], 1) * stride
        ious = ops.box_iou(ops.box_convert(boxes, "cxcywh", "xyxy"), box[None])[:, 0]
        alignment = predictions[image, own, 4 + label].sigmoid().sqrt() * ious**4
        expected = alignment / alignment.max() * (0.3 + 0.7 * ious.max())
        torch.testing.assert_close(targets.scores[k][targets.weights[k] > 0], expected)
    assert len(taken) == len(set(taken)) == (targets.scores > 0).sum()


def test_an_object_between_cell_centres_still_gets_a_cell():
    objects, grid = BatchObjects.from_rows(torch.tensor([[13.0, 13, 16, 16, 0, 0]])), grid_for(64)
    targets = aligned_targets(objects, torch.zeros(1, len(grid), 5), grid, 64, "free")
    assert [1, 1, 8] in grid[targets.cells[targets.weights > 0]].tolist()


def test_touched_cells_are_those_that_overlap_a_region():
    regions, grid = random_objects(3, 5, 64), grid_for(64)
    squares = torch.cat([grid[:, :2], grid[:, :2] + 1], 1) * grid[:, 2:]
    assert torch.equal(touched_cells(regions, grid), ops.box_iou(regions.boxes, squares) > 0)
