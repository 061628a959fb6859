"""The images to label: files, and frames picked from videos and streams. Each gets its own name."""

import io
import re
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from scnet.data.identity import read_small
from scnet.data.images import SUFFIXES, read_image
from scnet.data.letterbox import Size, size_of
from scnet.data.names import fold, is_class_list, suffix
from scnet.data.pixel_range import PixelRange, to_8_bit
from scnet.errors import UserError
from scnet.inference.predict import no_frames
from scnet.inference.sources import is_video
from scnet.inference.streams import StreamReader
from scnet.inference.video import VideoReader
from scnet.progress import say

_STEM_BYTES = 200
_PLAIN = {b"\xff\xd8\xff": ".jpg", b"\x89PN": ".png"}  # what every labelling tool shows
_QUALITY = 95


class Shot(NamedTuple):
    stem: str
    image: Path | np.ndarray


class Stored(NamedTuple):
    """An image as the dataset holds it: an upright JPEG or PNG file of 8 bits."""

    data: bytes
    suffix: str
    size: Size


class Stems:
    """Names that are safe in a URL and on any file system, and differ from all earlier ones."""

    def __init__(self) -> None:
        self._uses = Counter[str]()

    def __call__(self, wanted: str) -> str:
        plain = re.sub(r"^\.|[^\w.-]", "_", wanted).encode()[:_STEM_BYTES].decode(errors="ignore")
        if suffix(plain) in SUFFIXES or is_class_list(f"{plain}.txt"):  # its labels would mislead
            plain += "_"
        stem = plain
        while self._uses[fold(stem)]:
            self._uses[fold(plain)] += 1
            stem = f"{plain}-{self._uses[fold(plain)]}"
        self._uses[fold(stem)] = 1
        return stem


def file_shots(files: Iterable[Path], every: float) -> Generator[Shot]:
    stems = Stems()
    for path in files:
        if is_video(path):
            frames = _frames(VideoReader(path), path.stem, every)
            yield from (Shot(stems(stem), pixels) for stem, pixels in frames)
        else:
            yield Shot(stems(path.stem), path)


def stream_shots(source: str, seconds: float | None, every: float) -> Generator[Shot]:
    """The frames are named after the time, since an address may hold a password."""
    yield from _frames(StreamReader(source, seconds), time.strftime("stream-%Y%m%d-%H%M%S"), every)


def _frames(video: VideoReader | StreamReader, stem: str, every: float) -> Iterator[Shot]:
    """The first frame in each period of `every` seconds."""
    last = None
    with closing(video):
        for pixels, seconds, number in video:
            period = (seconds + 1e-6) // every if every else number
            if period != last:
                yield Shot(f"{stem}-{number:06d}", pixels)
            last = period
    if last is None:
        say(f"Skipped. {no_frames(video)}")
    elif video.fault:
        say(f"{video.name} {video.fault}.")


def store(image: Path | np.ndarray, pixel_range: PixelRange | None) -> Stored:
    """A file stays as it is, unless tools would show it in different ways, or not at all."""
    if isinstance(image, np.ndarray):
        return _encoded(image, ".jpg")
    try:
        data = image.read_bytes()
        small = read_small(data)
        own = _PLAIN.get(data[:3])
        if own and small.orientation == 1 and small.values.dtype == np.uint8:
            return Stored(data, own, small.size)
        return _encoded(to_8_bit(read_image(data).values, pixel_range), own or ".png")
    except OSError as error:
        raise UserError(f"Cannot read {image}: {error.strerror}.") from error
    except UserError as error:
        raise UserError(f"Cannot read {image}: {error}") from error


def _encoded(pixels: np.ndarray, ending: str) -> Stored:
    file, kind = io.BytesIO(), "JPEG" if ending == ".jpg" else "PNG"
    Image.fromarray(pixels).save(file, kind, quality=_QUALITY, compress_level=1)
    return Stored(file.getvalue(), ending, size_of(pixels))
