"""Streams files through a detector. Decoding and drawing overlap with the network."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from itertools import chain, groupby
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

import cv2
import numpy as np

from scnet.data.draw import draw
from scnet.data.letterbox import size_of
from scnet.errors import UserError
from scnet.inference.detections import Detections
from scnet.inference.detector import Detector, as_array, enlarged
from scnet.inference.drawings import Drawings
from scnet.inference.runtime import thread_limit
from scnet.inference.sources import is_video

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8
_FALLBACK_RATE = 25.0  # frames a second, for a video that does not say


class Prediction(NamedTuple):
    path: Path
    frame: int | None  # counted from 0; None for a still image
    found: Detections


class Skipped(NamedTuple):
    reason: str  # names the file


class Predictor:
    """Called with files, it gives their results in order, and holds only a few images at once."""

    def __init__(
        self, detector: Detector, threshold: float | None = None, drawings: Drawings | None = None
    ) -> None:
        self.classes, self.threshold, self.drawings = detector.classes, threshold, drawings
        self.read = detector.read
        self.threads = min(thread_limit() or cv2.getNumberOfCPUs(), _MOST_THREADS)
        self.idle: SimpleQueue[Detector] = SimpleQueue()
        for runtime in detector.runtime.replicas(self.threads):
            self.idle.put(Detector(runtime))

    def __call__(self, files: Iterable[Path]) -> Iterator[Prediction | Skipped]:
        for videos, paths in groupby(files, is_video):
            if videos:
                yield from chain.from_iterable(map(self._video, paths))
            else:
                yield from _overlapped(self._image, paths, self.threads)

    def _image(self, path: Path) -> Prediction | Skipped:
        try:
            pixels, size = self.read(path)
        except UserError as error:
            return Skipped(str(error))
        found = enlarged(self._detect(pixels), pixels, size)
        if self.drawings:
            whole = pixels if size_of(pixels) == size else as_array(path)
            self.drawings.write_image(path, self._drawn(whole, found))
        return Prediction(path, None, found)

    def _video(self, path: Path) -> Iterator[Prediction | Skipped]:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet; we name a bad file ourselves
        with ExitStack() as stack:
            # An absolute path cannot be mistaken for one of FFmpeg's network protocols.
            capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
            stack.callback(capture.release)
            frames = _frames(capture)
            if (first := next(frames, None)) is None:
                yield Skipped(f"Cannot read {path}: it is not a video with readable frames.")
                return
            write = None
            if self.drawings:
                rate = capture.get(cv2.CAP_PROP_FPS) or _FALLBACK_RATE
                write = stack.enter_context(self.drawings.video(path, size_of(first), rate))
            results = _overlapped(self._frame, chain([first], frames), self.threads)
            for number, (found, drawn) in enumerate(results):
                if write:
                    write(drawn)
                yield Prediction(path, number, found)
            stated = capture.get(cv2.CAP_PROP_FRAME_COUNT)  # some formats only estimate it
            if number + 2 < 0.95 * stated:
                yield Skipped(f"{path} ends after {number + 1} of its {stated:.0f} frames.")

    def _frame(self, pixels: np.ndarray) -> tuple[Detections, np.ndarray]:
        """The detections, and the frame, with them drawn on it if drawings are wanted."""
        found = self._detect(pixels)
        return found, self._drawn(pixels, found) if self.drawings else pixels

    def _detect(self, pixels: np.ndarray) -> Detections:
        detector = self.idle.get()
        try:
            return detector(pixels, self.threshold)
        finally:
            self.idle.put(detector)

    def _drawn(self, pixels: np.ndarray, found: Detections) -> np.ndarray:
        return draw(pixels, found.boxes, found.labels, self.classes, found.scores)


def _frames(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (frame := capture.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def _overlapped(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Result]:
    """`map` on threads. Unlike an executor's own, it reads only a few items ahead."""
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
