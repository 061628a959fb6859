"""The suspects as one HTML file, with its pictures inside and no script."""

import io
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined
from PIL import Image

from scnet.auditing.folds import Entry
from scnet.auditing.overlap import inside
from scnet.auditing.suspects import ClassRecord, Kind, Suspect
from scnet.data.letterbox import fitted, resize, size_of
from scnet.text import printable

MOST_CARDS = 300
_TITLES: dict[Kind, str] = {
    "missing": "Missing box",
    "class": "Wrong class",
    "box": "Loose box",
    "spurious": "Spurious box",
}
_CONTEXT = 2  # a picture's side, in sides of its boxes
_LEAST_VIEW = 128  # pixels of the image
_PICTURE_SIDE = 320


class _Card(NamedTuple):
    suspect: Suspect
    view: list[int]  # xyxy: the part of the image that is shown
    jpeg: str  # base64
    others: list[list[float]]  # the other labelled boxes in view


def write_page(
    path: Path, title: str, summary: str, suspects: Sequence[Suspect],
    classes: Sequence[ClassRecord], entries: Mapping[str, Entry],
) -> None:  # fmt: skip
    """`entries` has the images by file name."""
    shown = suspects[:MOST_CARDS]
    by_image = defaultdict(list)
    for suspect in shown:
        by_image[suspect.file_name].append(suspect)
    with ThreadPoolExecutor(2) as pool:
        made = pool.map(lambda name: _cards(entries[name], by_image[name]), by_image)
        cards = sorted(chain.from_iterable(made), key=lambda card: shown.index(card.suspect))
    counts = Counter(suspect.kind for suspect in shown)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, finalize=_as_text
    )
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8")).render(
        title=title, summary=summary, cards=cards, total=len(suspects), classes=classes,
        titles=_TITLES, counts={kind: counts[kind] for kind in _TITLES},
    )  # fmt: skip
    path.write_text(page, "utf-8")


def _as_text(value: object) -> object:
    return printable(value) if type(value) is str and not value.isprintable() else value


def _cards(entry: Entry, suspects: Sequence[Suspect]) -> list[_Card]:
    pixels, labelled = entry.split.image(entry.place), entry.objects().boxes
    cards = []
    for suspect in suspects:
        left, top, right, bottom = view = _view(suspect, entry.size)
        crop, file = pixels[top:bottom, left:right], io.BytesIO()
        crop = resize(crop, fitted(size_of(crop), min(max(size_of(crop)), _PICTURE_SIDE)))
        Image.fromarray(crop).save(file, "JPEG", quality=85)
        in_view = inside(labelled, np.array([view]))[:, 0] > 0
        others = labelled[in_view & (abs(labelled - suspect.box).max(axis=1) > 0.1)].tolist()
        cards.append(_Card(suspect, view, b64encode(file.getvalue()).decode(), others))
    return cards


def _view(suspect: Suspect, size: tuple[int, int]) -> list[int]:
    """A square around the suspect's boxes, moved or cut to lie inside the image."""
    corners = np.reshape([suspect.box, suspect.suggested_box or suspect.box], (-1, 2))
    low, high = corners.min(axis=0), corners.max(axis=0)
    sides = np.minimum(max(round(_CONTEXT * (high - low).max()), _LEAST_VIEW), size)
    start = ((low + high - sides) / 2).clip(0, size - sides).astype(int)
    return [*start.tolist(), *(start + sides).tolist()]
