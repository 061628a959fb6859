from types import SimpleNamespace

import numpy as np
import pytest

from scnet.evaluation.gallery import COLOURS, mistakes_sheet
from scnet.evaluation.mistakes import Matrix, Outcome
from scnet.evaluation.plots import plot_confusions


class OneImage(SimpleNamespace):
    def __len__(self):
        return 1


@pytest.mark.parametrize(
    ("side", "box"), [(600, (100, 200, 300, 350)), (4000, (3980, 900, 3996, 916))]
)
def test_a_missed_object_is_boxed_and_large_enough_to_see(side, box):
    pixels = np.zeros((side * 3 // 4, side, 3), np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = (0, 0, 255)
    images = OneImage(
        sizes=np.array([[side, side * 3 // 4]]), image=lambda *_: pixels, file_name=lambda _: "a"
    )
    sheet = mistakes_sheet(images, ["cat"], [[Outcome(box, 0, None, None)]])
    rows, columns = (sheet == (0, 0, 255)).all(axis=2).nonzero()
    assert np.ptp(columns) > 10
    beside = sheet[rows.max() - 3, columns.min() - 2 : columns.min()]
    assert COLOURS["missed"] in beside.tolist()


@pytest.mark.filterwarnings("error")
def test_any_name_can_be_plotted(tmp_path):
    names = ["$\\frac{$", "鱼\n" * 40, "(background)"]
    plot_confusions(tmp_path / "a.png", Matrix(names, np.eye(3, dtype=int), False), 0.5)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
