"""Predictions as a COCO results file, written as they come."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from scnet.data.listing import class_name
from scnet.errors import UserError
from scnet.files import json_list, read_json
from scnet.inference.predict import Prediction
from scnet.model.card import ModelCard

ImageId = int | str


class ImageIds:
    """An image's id: from a COCO file that lists it, else the number in its name, else its path."""

    def __init__(self, truth: Path | None = None) -> None:
        self.truth = truth
        self.listed: dict[str, list[tuple[tuple[str, ...], ImageId]]] = defaultdict(list)
        self.numbered_in: Path | None = None
        self.names: dict[int, str] = {}
        try:
            content = read_json(truth) if truth else {"images": ()}
            self.categories = {
                class_name(str(c["name"])): c["id"] for c in content.get("categories") or ()
            }
            for image in content["images"]:
                name = PureWindowsPath(image["file_name"])  # splits at either kind of slash
                self.listed[name.name].append((name.parts, image["id"]))
        except KeyError, TypeError, AttributeError:
            raise UserError(f"{truth} does not list images with a file_name and an id.") from None

    def __call__(self, path: Path | str, frame: int | None) -> ImageId:
        if frame is not None:
            return f"{path}#{frame}"
        path = Path(path)
        if self.truth:
            return self._listed(path)
        if path.stem.isdecimal():
            self.numbered_in = self.numbered_in or path.parent
            # Another folder would repeat the numbers, and 7.jpg and 007.png share one.
            number = int(path.stem)
            here = path.parent == self.numbered_in
            if here and self.names.setdefault(number, path.name) == path.name:
                return number
        return str(path)

    def _listed(self, path: Path) -> ImageId:
        entries, own = self.listed.get(path.name, []), path.absolute().parts
        if len(entries) > 1:
            entries = [entry for entry in entries if own[-len(entry[0]) :] == entry[0]]
        if len(entries) != 1:
            raise UserError(f"{self.truth} does not list {path} exactly once, so it has no id.")
        return entries[0][1]


@contextmanager
def results_file(
    path: Path, card: ModelCard, ids: ImageIds
) -> Iterator[Callable[[Prediction], None]]:
    """Yields a function that appends a prediction. The file appears if the block succeeds."""
    if ids.categories and not set(card.classes) & set(ids.categories):
        raise UserError(f"{ids.truth} and the model share no class name.")
    with json_list(path) as write:

        def append(prediction: Prediction) -> None:
            for record in _records(prediction, card, ids):
                write(record)

        yield append


def _records(prediction: Prediction, card: ModelCard, ids: ImageIds) -> Iterator[dict[str, Any]]:
    path, frame, found = prediction
    image = {"image_id": ids(path, frame), "file_name": str(path)}
    if frame is not None:
        image["frame"] = frame
    for (left, top, right, bottom), score, label in zip(*(a.tolist() for a in found), strict=True):
        if ids.categories and card.classes[label] not in ids.categories:
            continue  # the model's id for it might mean another class in that file
        yield image | {
            "category_id": ids.categories.get(card.classes[label], card.category_ids[label]),
            "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
            "score": round(score, 5),
        }
