"""A folder of drawn images and videos that mirrors the inputs."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from scnet.data.letterbox import Size
from scnet.errors import UserError
from scnet.files import check_replaceable, staged_file
from scnet.inference.sources import DRAWINGS_MARKER, folder_of


@dataclass(frozen=True)
class Drawings:
    """The drawing of `root/a/b.jpg` is `folder/a/b.jpg`, so no two inputs share one."""

    folder: Path
    root: Path

    @classmethod
    def create(cls, folder: Path, inputs: Sequence[str]) -> "Drawings":
        """Refuses a folder where a drawing could replace an input or a file of the user's."""
        homes = [folder_of(text) for text in inputs]
        if any(home.resolve().is_relative_to(folder.resolve()) for home in homes):
            raise UserError(f"{folder} holds the inputs. Name another folder for the drawings.")
        check_replaceable(folder, DRAWINGS_MARKER)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / DRAWINGS_MARKER).touch()
        return cls(folder.resolve(), Path(os.path.commonpath(homes)))

    def write_image(self, source: Path, pixels: np.ndarray) -> None:
        path = self._path(source, ".jpg", ".jpeg", ".png")
        _, encoded = cv2.imencode(path.suffix, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
        path.write_bytes(encoded.data)

    @contextmanager
    def video(self, source: Path, size: Size, rate: float) -> Iterator[Callable[..., object]]:
        """Yields a function that appends an RGB frame."""
        with staged_file(self._path(source, ".mp4")) as path:
            writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
            if not writer.isOpened():
                raise OSError(f"Cannot write a video of {size} pixels to {path.parent}.")
            try:
                yield lambda pixels: writer.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))
            finally:
                writer.release()

    def _path(self, source: Path, *suffixes: str) -> Path:
        """A source with none of the `suffixes` gets the first one added to its name."""
        path = self.folder / os.path.relpath(source, self.root)
        if not Path(os.path.normpath(path)).is_relative_to(self.folder):  # a glob such as */../..
            raise UserError(f"The drawing of {source} would lie outside {self.folder}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path if path.suffix.lower() in suffixes else path.with_name(path.name + suffixes[0])
