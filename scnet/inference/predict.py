"""Streams files through a detector. Decoding and drawing overlap with the network."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, nullcontext
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from scnet.data.images import stated_pixels
from scnet.data.letterbox import size_of
from scnet.errors import UserError
from scnet.inference.detections import Detections
from scnet.inference.detector import Detector, enlarged
from scnet.inference.drawings import Drawings
from scnet.inference.pictures import as_array
from scnet.inference.sources import is_video
from scnet.inference.streams import Source, StreamReader, is_stream
from scnet.inference.video import Frame, VideoReader
from scnet.machine import usable_cores
from scnet.progress import say

_MOST_THREADS = 8
# A model with tiles decodes images at full size, so fewer are held at once.
_MOST_LARGE_IMAGES = 2
_HUGE_PIXELS = 50_000_000  # only one such image is held at a time


class Prediction(NamedTuple):
    path: Path | str  # a stream's name is text
    frame: int | None  # counted from 0; None for a still image
    found: Detections


class Skipped(NamedTuple):
    reason: str  # names the file


class DetectedFrame(NamedTuple):
    """One frame of a video or a stream, and what was found in it."""

    pixels: np.ndarray  # (H, W, 3) uint8 RGB
    found: Detections
    number: int  # counted from 0; the frames that a slow consumer missed leave gaps
    seconds: float  # since the start


class Predictor:
    """Yields the results of files in order, with only a few images in memory at once."""

    def __init__(
        self, detector: Detector, threshold: Any = None, drawings: Drawings | None = None,
        **options: Any,
    ) -> None:  # fmt: skip
        """`threshold` and `options` are those of `Detector.using`."""
        self.detector, self.drawings = detector.using(threshold, **options), drawings
        self.read = self.detector.read
        self.threads = min(
            usable_cores(), _MOST_LARGE_IMAGES if detector.card.tiles else _MOST_THREADS
        )
        self._huge = threading.Lock()
        self.idle: SimpleQueue[Detector] = SimpleQueue()
        for replica in self.detector.replicas(self.threads):
            self.idle.put(replica)

    def __call__(self, files: Iterable[Path]) -> Iterator[Prediction | Skipped]:
        for videos, paths in groupby(files, is_video):
            if videos:
                yield from chain.from_iterable(self.video(VideoReader(path)) for path in paths)
            else:
                yield from overlapped(self._image, paths, self.threads)

    def _image(self, path: Path) -> Prediction | Skipped:
        with self._huge if self.detector.card.tiles and _is_huge(path) else nullcontext():
            return self._predict(path)

    def _predict(self, path: Path) -> Prediction | Skipped:
        try:
            pixels, size = self.read(path)
        except UserError as error:
            return Skipped(str(error))
        found = enlarged(self._detect(pixels), pixels, size)
        if self.drawings:
            whole = pixels if size_of(pixels) == size else as_array(path)
            self.drawings.write_image(path, self.drawings.draw(whole, found))
        return Prediction(path, None, found)

    def video(self, video: VideoReader | StreamReader) -> Iterator[Prediction | Skipped]:
        """The results of a video or a stream, which is closed afterwards."""
        source = video.path if isinstance(video, VideoReader) else video.name
        write, empty = None, True
        with closing(video), ExitStack() as stack:
            for pixels, found, number, seconds in self.frames(video):
                if self.drawings:
                    write = write or stack.enter_context(
                        self.drawings.video(source, size_of(pixels), video.rate)
                    )
                    write(Frame(pixels, seconds))
                empty = False
                yield Prediction(source, number, found)
        if empty:
            yield Skipped(no_frames(video))
        elif video.fault:
            yield Skipped(f"{video.name} {video.fault}.")

    def frames(self, video: VideoReader | StreamReader) -> Iterator[DetectedFrame]:
        """Each frame has its detections drawn on it, if drawings are wanted."""
        if video.live:  # reading ahead would give old frames
            return map(partial(self._frame, self.detector), video)
        return overlapped(partial(self._frame, self._detect), video, self.threads)

    def _frame(self, detect: Callable[[np.ndarray], Any], frame: Frame) -> DetectedFrame:
        found = detect(frame.pixels)
        pixels = self.drawings.draw(frame.pixels, found) if self.drawings else frame.pixels
        return DetectedFrame(pixels, found, frame.number, frame.seconds)

    def _detect(self, pixels: np.ndarray) -> Detections:
        detector = self.idle.get()
        try:
            return detector(pixels)
        finally:
            self.idle.put(detector)


def _is_huge(path: Path) -> bool:
    try:
        return stated_pixels(path.read_bytes()) > _HUGE_PIXELS
    except OSError:  # decoding it says why
        return False


def open_video(source: Source) -> VideoReader | StreamReader:
    """A reader of the frames of a video file, a camera or an address. The caller closes it."""
    if is_stream(source):
        return StreamReader(source)
    if not (path := Path(str(source))).exists():
        raise UserError(f"Cannot read {path}: there is no such file.")
    return VideoReader(path)


def detect_frames(predictor: Predictor, source: Source) -> Iterator[DetectedFrame]:
    """`Detector.stream`. The source is closed when the iterator ends or is dropped."""
    empty = True
    with closing(open_video(source)) as video:
        for frame in predictor.frames(video):
            empty = False
            yield frame
    if empty:
        raise UserError(no_frames(video))
    if video.fault:
        say(f"{video.name} {video.fault}.")


def no_frames(video: VideoReader | StreamReader) -> str:
    return f"Cannot read {video.name}: it is not a video with readable frames."


def overlapped[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result]:
    """`map` on threads. Unlike an executor's own, it reads only a few items ahead."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
