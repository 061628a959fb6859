import numpy as np
import pytest

from scnet.data.letterbox import PAD, letterbox, resize, restore


@pytest.mark.parametrize(
    ("given", "content", "whole"),
    [
        ((480, 640), (192, 256), (192, 256)),
        ((1080, 1920), (144, 256), (160, 256)),
        ((500, 100), (256, 51), (256, 64)),
        ((1, 1), (256, 256), (256, 256)),
        ((1, 5000), (1, 256), (32, 256)),
    ],
)
def test_the_image_is_at_the_top_left_of_the_least_padding(given, content, whole):
    expected = np.full((*whole, 3), PAD)
    expected[: content[0], : content[1]] = 7
    assert np.array_equal(letterbox(np.full((*given, 3), 7, np.uint8), 256), expected)


@pytest.mark.parametrize("size", [(1001, 333), (90, 301), (2000, 1500)])
def test_a_patch_found_in_the_letterbox_is_restored_to_where_it_was(size):
    box = np.rint(np.array([0.6, 0.25, 0.9, 0.75]) * np.tile(size, 2)).astype(int)
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    rows, columns = (letterbox(image, 256)[..., 0] > 127).nonzero()
    found = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    assert restore(found, size, 256)[0] == pytest.approx(box, abs=0.6 * max(size) / 256)


def test_restored_boxes_stay_inside_the_image():
    assert restore(np.array([[-5.0, -5, 300, 300]]), (50, 20), 256).tolist() == [[0, 0, 50, 20]]


def test_shrinking_averages_fine_detail():
    stripes = np.zeros((800, 800, 3), np.uint8)
    stripes[:, ::8] = 240
    assert resize(stripes, (100, 100)).mean() == pytest.approx(30, abs=1)
