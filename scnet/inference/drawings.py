"""A folder of drawn images and videos that mirrors the inputs."""

import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from scnet.data.draw import draw
from scnet.data.letterbox import Size
from scnet.errors import UserError
from scnet.files import check_replaceable, staged_file
from scnet.inference.detections import Detections
from scnet.inference.sources import DRAWINGS_MARKER, folder_of
from scnet.inference.video import Frame, mp4_writer


@dataclass(frozen=True)
class Drawings:
    """The drawing of `root/a/b.jpg` is `folder/a/b.jpg`, so equal names do not clash."""

    folder: Path
    root: Path
    classes: Sequence[str]
    threshold: float  # weaker boxes are not drawn

    @classmethod
    def create(
        cls, folder: Path, inputs: Sequence[str], classes: Sequence[str], threshold: float
    ) -> Drawings:
        """Refuses a folder where a drawing could replace an input or a file of the user's."""
        homes = [folder_of(text) for text in inputs]
        if any(home.resolve().is_relative_to(folder.resolve()) for home in homes):
            raise UserError(f"{folder} holds the inputs. Name another folder for the drawings.")
        check_replaceable(folder, DRAWINGS_MARKER)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DRAWINGS_MARKER).touch()
        return cls(
            folder.resolve(), Path(os.path.commonpath(homes or [folder])), classes, threshold
        )

    def draw(self, pixels: np.ndarray, found: Detections) -> np.ndarray:
        boxes, scores, labels = found.above(self.threshold)
        return draw(pixels, boxes, labels, self.classes, scores)

    def write_image(self, source: Path, pixels: np.ndarray) -> None:
        path = self._path(source, ".jpg", ".jpeg", ".png")
        done, encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        if not done:
            raise UserError(f"The drawing of {source} is too large for a {path.suffix} file.")
        with staged_file(path) as staging:
            staging.write_bytes(encoded.data)

    def video(
        self, source: Path | str, size: Size, rate: float
    ) -> AbstractContextManager[Callable[[Frame], None]]:
        """A stream, given by name, cannot be played again, so its file's name holds the time."""
        if isinstance(source, str):
            name = "-".join(re.findall(r"\w+", source, re.ASCII))[:100]
            source = self.root / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
        return mp4_writer(self._path(source, ".mp4"), size, rate)

    def _path(self, source: Path, *suffixes: str) -> Path:
        """A source with none of the `suffixes` gets the first one added to its name."""
        path = self.folder / os.path.relpath(source, self.root)
        if not Path(os.path.normpath(path)).is_relative_to(self.folder):  # a glob such as */../..
            raise UserError(f"The drawing of {source} would lie outside {self.folder}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path if path.suffix.lower() in suffixes else path.with_name(path.name + suffixes[0])
