"""Streams files through a detector. Decoding and drawing overlap with the network."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain, groupby
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

import numpy as np

from scnet.data.letterbox import size_of
from scnet.errors import UserError
from scnet.inference.detections import Detections
from scnet.inference.detector import Detector, as_array, enlarged
from scnet.inference.drawings import Drawings
from scnet.inference.sources import is_video
from scnet.inference.video import Frame, VideoReader
from scnet.machine import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8


class Prediction(NamedTuple):
    path: Path
    frame: int | None  # counted from 0; None for a still image
    found: Detections


class Skipped(NamedTuple):
    reason: str  # names the file


class Predictor:
    """Yields the results of files in order, with only a few images in memory at once."""

    def __init__(
        self, detector: Detector, threshold: float | None = None, drawings: Drawings | None = None
    ) -> None:
        self.threshold, self.drawings = threshold, drawings
        self.read = detector.read
        self.threads = min(usable_cores(), _MOST_THREADS)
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
            self.drawings.write_image(path, self.drawings.draw(whole, found))
        return Prediction(path, None, found)

    def _video(self, path: Path) -> Iterator[Prediction | Skipped]:
        with ExitStack() as stack:
            video, write = stack.enter_context(closing(VideoReader(path))), None
            number = -1
            for number, (found, frame) in enumerate(_overlapped(self._frame, video, self.threads)):
                if self.drawings:
                    write = write or stack.enter_context(
                        self.drawings.video(path, size_of(frame.pixels), video.rate)
                    )
                    write(frame)
                yield Prediction(path, number, found)
        if number < 0:
            yield Skipped(f"Cannot read {path}: it is not a video with readable frames.")
        elif video.fault:
            yield Skipped(f"{path} {video.fault}.")

    def _frame(self, frame: Frame) -> tuple[Detections, Frame]:
        """The detections and the frame, which has them drawn on it if drawings are wanted."""
        found = self._detect(frame.pixels)
        if self.drawings:
            frame = frame._replace(pixels=self.drawings.draw(frame.pixels, found))
        return found, frame

    def _detect(self, pixels: np.ndarray) -> Detections:
        detector = self.idle.get()
        try:
            return detector(pixels, self.threshold)
        finally:
            self.idle.put(detector)


def _overlapped[Item, Result](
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
