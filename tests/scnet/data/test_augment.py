import colorsys
from dataclasses import replace

import numpy as np
import pytest

from scnet.data.admix import pinwheel
from scnet.data.augment import Augmentation, LabelledImage, colour_matrix, draw_sample, recolour

COLOURS = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255)], np.uint8)
EVERYTHING = Augmentation(flip=True, scale=0.8, crop=True)


def source(rng, label):
    """A black image with one rectangle in its class's colour."""
    width, height = rng.integers(40, 128, 2)
    (x1, x2), (y1, y2) = (
        np.sort(rng.choice(n // 4, 2, replace=False)) * 4 for n in (width, height)
    )
    image = np.zeros((height, width, 3), np.uint8)
    image[y1:y2, x1:x2] = COLOURS[label]
    return LabelledImage(image, np.array([[x1, y1, x2, y2, label, 0]], np.float32))


@pytest.mark.parametrize("images", [1, 5])
@pytest.mark.parametrize(
    "how",
    [Augmentation(), Augmentation(flip=True), Augmentation(scale=0.8), Augmentation(crop=True),
     EVERYTHING],
)  # fmt: skip
def test_boxes_still_cover_their_objects(images, how):
    rng, checked = np.random.default_rng(0), 0
    for _ in range(100):
        canvas = np.full((96, 96, 3), 77, np.uint8)
        sources = [source(rng, label) for label in range(images)]
        rows, _ = draw_sample(canvas, sources, rng.uniform(0.5, 1.2), how, rng)
        for label in range(images):
            ys, xs = np.nonzero(((canvas > 127) == (COLOURS[label] > 127)).all(axis=2))
            boxes = rows[rows[:, 4] == label, :4]
            if not len(boxes):
                assert len(xs) < 20  # under 8 px², which can touch more pixels than that
            elif (boxes[0, 2:] - boxes[0, :2]).min() >= 2:
                drawn = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
                assert boxes[0] == pytest.approx(drawn, abs=1)
                checked += 1
    assert checked > 50


def test_a_pinwheel_covers_every_pixel_once_around_a_middle_tile():
    rng = np.random.default_rng(0)
    for side in (64, 96, 608) * 10:
        covered, tiles = np.zeros((side, side), int), pinwheel(side, rng)
        for x, y, width, height in tiles:
            covered[y : y + height, x : x + width] += 1
        x, y, width, height = tiles[0]
        assert len(tiles) == 5 and (covered == 1).all()
        assert 0 < x < x + width < side and 0 < y < y + height < side


def test_boxes_under_8_square_pixels_are_dropped():
    rows = np.array([[0, 0, 2, 3.9, 0, 0], [9, 9, 11, 13, 1, 0]], np.float32)
    canvas = np.zeros((64, 64, 3), np.uint8)
    sources = [LabelledImage(canvas.copy(), rows)]
    kept, _ = draw_sample(canvas, sources, 1, Augmentation(), np.random.default_rng(0))
    assert kept.tolist() == rows[1:].tolist()


@pytest.mark.parametrize(("min_visible", "ignored"), [(0.2, 0), (0.3, 1)])
def test_a_box_that_is_mostly_cut_off_is_ignored(min_visible, ignored):
    whole = LabelledImage(np.zeros((128, 128, 3), np.uint8), np.float32([[0, 0, 128, 128, 0, 0]]))
    how = replace(EVERYTHING, scale=0, min_visible=min_visible)
    rows, _ = draw_sample(
        np.zeros((64, 64, 3), np.uint8), [whole], 1, how, np.random.default_rng(0)
    )
    assert rows.tolist() == [[0, 0, 64, 64, 0, ignored]]


@pytest.mark.parametrize("colour", [(0.8, 0.3, 0.2), (0.2, 0.6, 0.5), (0.4, 0.3, 0.7)])
def test_the_colour_matrix_follows_hsv(colour):
    def changed(hue=0, saturation=1, value=1):
        return colorsys.rgb_to_hsv(*colour_matrix(hue, saturation, value, [0] * 3) @ [*colour, 1])

    h, s, v = colorsys.rgb_to_hsv(*colour)
    assert changed(hue=1 / 3) == pytest.approx(((h + 1 / 3) % 1, s, v))
    assert changed(hue=0.05)[0] == pytest.approx(h + 0.05, abs=0.007)
    assert changed(value=1.2) == pytest.approx((h, s, 1.2 * v))
    assert changed(saturation=0)[1] == pytest.approx(0)
    assert changed(saturation=0.5)[0] == pytest.approx(h)


def test_rgb_shift_adds_one_amount_to_each_channel():
    rng = np.random.default_rng(0)
    before = rng.integers(60, 190, (8, 8, 3), np.uint8)
    after = before.copy()
    recolour(after, Augmentation(rgb_shift=0.2), rng)
    (shift,) = np.unique((after.astype(int) - before).reshape(-1, 3), axis=0)
    assert len(set(shift)) == 3 and np.abs(shift).max() <= 51
