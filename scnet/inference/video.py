"""Reading and writing videos with OpenCV."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from scnet.data.letterbox import Size, resize
from scnet.files import staged_file
from scnet.inference.containers import is_cut_off

_FALLBACK_RATE, _HIGHEST_RATE = 25.0, 240  # above that, a stated rate is usually a clock's
_LONGEST_GAP = 10  # seconds; a longer jump in the timestamps is a reset of the camera's clock
_MOST_BAD_FRAMES = 10_000  # in a row


class Frame(NamedTuple):
    pixels: np.ndarray  # (H, W, 3) RGB
    seconds: float
    number: int = 0  # counted from 0


class VideoReader:
    """Iterates over the frames that can be decoded. Afterwards, `fault` says if any were lost."""

    live = False

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet; we name a bad file ourselves
        self.path, self.name, self.fault = path, str(path), ""
        self._capture = cv2.VideoCapture(_opencv_name(path), cv2.CAP_FFMPEG)
        self._stated_rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.stated_frames = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)  # often an estimate
        self.rate = usable_rate(self._stated_rate)
        if self._capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi"):
            self.close()  # FFmpeg plays a text file as a terminal would show it

    def __iter__(self) -> Iterator[Frame]:
        count, failures, seconds = 0, 0, 0.0
        # A read fails both at the end and on a damaged frame, so go on while frames may remain.
        while failures <= min(max(self.stated_frames - count, 0), _MOST_BAD_FRAMES):
            if (pixels := self._capture.read()[1]) is None:
                failures += 1
                continue
            if failures:
                self.fault = "has damaged frames, which were left out"
            count, failures = count + 1, 0
            seconds = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield Frame(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), seconds, count - 1)
        if not count:
            return
        if is_cut_off(self.path):
            self.fault = f"is cut off after {count} frames"
        elif self.path.suffix.lower() == ".avi":
            # An AVI counts its frames, the empty ones too. One written to a pipe states 2**30.
            reached = max(count, seconds * self._stated_rate + 1)
            if reached + 2 < self.stated_frames < 2**30:
                self.fault = f"has only {count} of its {self.stated_frames:.0f} frames"

    def close(self) -> None:
        self._capture.release()


def usable_rate(stated: float) -> float:
    """Frames a second, from what a video states."""
    return stated if 0 < stated <= _HIGHEST_RATE else _FALLBACK_RATE


def has_moving_frames(path: Path) -> bool:
    """Whether OpenCV reads more than one frame. It reads one from a still image too."""
    with closing(VideoReader(path)) as video:
        return len(list(islice(video, 2))) == 2


@contextmanager
def mp4_writer(path: Path, size: Size, rate: float) -> Iterator[Callable[[Frame], None]]:
    """Yields a function that appends a frame. The file appears only if it is whole.

    The MP4 has a constant rate, so a frame is repeated until the next one's time has come.
    """
    failure = OSError(f"Cannot write the video {path}. Is the disk full?")
    with staged_file(path) as staging:
        writer = cv2.VideoWriter(_opencv_name(staging), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        last: Frame | None = None
        written, seconds = 0, 0.0

        def append(frame: Frame) -> None:
            nonlocal last, written, seconds
            fitting = resize(frame.pixels, size)  # a stream may come back at another size
            frame = Frame(cv2.cvtColor(fitting, cv2.COLOR_RGB2BGR), frame.seconds)
            last = last or frame
            seconds += min(max(frame.seconds - last.seconds, 0), _LONGEST_GAP)
            for pixels in [last.pixels] * (round(seconds * rate) - written) + [frame.pixels]:
                if not writer.write(pixels):
                    raise failure
                written += 1
            last = frame

        try:
            if not writer.isOpened():
                raise OSError(f"Cannot write a video of {size} pixels to {path}.")
            yield append
        finally:
            writer.release()
        with closing(VideoReader(staging)) as result:  # `release` reports no error of its own
            if result.stated_frames != written or is_cut_off(staging):
                raise failure


def _opencv_name(path: Path) -> Any:
    """Absolute, so that FFmpeg never takes it for a network address.

    It is bytes because OpenCV crashes on a name that the locale could not decode.
    """
    return os.fsencode(path.absolute())
