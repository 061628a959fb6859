"""Cameras and network streams, read with OpenCV."""

import math
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import cv2

from scnet.data.images import SUFFIXES
from scnet.errors import UserError
from scnet.inference.video import Frame, usable_rate
from scnet.progress import say
from scnet.text import masked_address, printable

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "rtp", "srt", "tcp", "udp")
TIMEOUT_SECONDS = 10.0  # to connect, and of silence before a stream counts as dropped
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0  # seconds between attempts to reconnect
_POLL_SECONDS = 0.1

Source = int | str | os.PathLike[str]


def is_stream(source: Source) -> bool:
    """Whether this is a camera's index or device, or an address. A file named `0` is a file."""
    if isinstance(source, int):
        return True
    text = os.fspath(source)
    named = re.fullmatch(r"[0-9]+", text) or re.match(r"[a-zA-Z][\w+.-]+://", text)
    return not Path(text).exists() if named else _is_camera_device(text)


def stream_among(inputs: Sequence[str], seconds: float | None) -> str | None:
    """The camera or the address among a command's inputs, or None if they are files."""
    if not any(map(is_stream, inputs)):
        if seconds is not None:
            raise UserError("--seconds is for a camera or a stream, and the inputs are files.")
        return None
    if len(inputs) > 1:
        raise UserError(
            "A camera's index or a stream's address must be the only input. "
            "Run one command for each."
        )
    return inputs[0]


def _is_camera_device(text: str) -> bool:
    return text.startswith(("/dev/video", "/dev/v4l/"))


class StreamReader:
    """Iterates over a stream until `stop` is called, or for `seconds`.

    Each step gives the newest frame, so a slow consumer skips frames and never falls behind. A
    stream that drops is opened again. The address of a recording gives every frame, and ends.
    """

    def __init__(self, source: Source, seconds: float | None = None) -> None:
        if seconds is not None and not seconds > 0:
            raise UserError(f"seconds must be above 0, not {seconds}.")
        text = str(source)
        self._camera = text.lstrip("-").isdecimal() or _is_camera_device(text)
        self.name = f"camera {text}" if self._camera else printable(masked_address(text))
        scheme, _, rest = text.partition("://")
        if not self._camera and scheme.lower() not in SCHEMES:
            raise UserError(f"Cannot open {self.name}. Use one of {', '.join(SCHEMES)}.")
        if text.lstrip("-").isdecimal() and not 0 <= int(text) < 100:
            # OpenCV reads the hundreds as the number of a backend, and -1 as any camera.
            raise UserError(f"{text} is no file, and a camera's index is from 0 to 99.")
        self._source = text if self._camera else f"{scheme.lower()}://{rest}"
        self._seconds, self._stopped, self.fault = seconds or math.inf, False, ""
        self._newest: deque[Frame] = deque(maxlen=1)
        self._arrived = threading.Event()
        self._receiver: threading.Thread | None = None

        self._capture = self._connect()
        if not self._capture.isOpened():
            advice = "the address, the user name and the password"
            if self._camera:
                advice = "that it is plugged in, that you may use it and that no other program does"
            raise UserError(f"Cannot open {self.name}. Check {advice}.")
        stated_rate = self._capture.get(cv2.CAP_PROP_FPS)
        stated_frames = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self.rate = usable_rate(stated_rate)
        self.live = self._camera or not 0 < stated_frames < 2**30
        self._length = stated_frames / (stated_rate if stated_rate > 0 else self.rate)

    def __iter__(self) -> Iterator[Frame]:
        for frame in self._live() if self.live else self._recorded():
            yield frame._replace(pixels=cv2.cvtColor(frame.pixels, cv2.COLOR_BGR2RGB))

    def stop(self) -> None:
        """Ends the iteration. It takes no lock, so a signal handler may call it."""
        self._stopped = True

    def close(self) -> None:
        self.stop()
        if self._receiver is None:
            self._capture.release()
        else:  # it releases the capture itself, which on a silent stream takes until the timeout
            self._receiver.join(1)

    def _connect(self) -> cv2.VideoCapture:
        if self._camera:
            cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # we name the fault
            return cv2.VideoCapture(int(self._source) if self._source.isdecimal() else self._source)
        # Both libraries log whole addresses. They stay quiet even if the user has asked for logs.
        os.environ["OPENCV_FFMPEG_LOGLEVEL"] = "-8"
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        wait = round(1000 * TIMEOUT_SECONDS)
        options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, wait, cv2.CAP_PROP_READ_TIMEOUT_MSEC, wait]
        options += [cv2.CAP_PROP_N_THREADS, 2]  # each further thread delays by one frame
        address = self._source.encode("utf-8", "surrogateescape")
        return cv2.VideoCapture(address, cv2.CAP_FFMPEG, options)  # type: ignore[call-overload]

    def _recorded(self) -> Iterator[Frame]:
        number, seconds = 0, 0.0
        while not self._stopped and (pixels := self._capture.read()[1]) is not None:
            if (seconds := self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000) >= self._seconds:
                return
            yield Frame(pixels, seconds, number)
            number += 1
        if not self._stopped and seconds + 1 + 1 / self.rate < self._length:
            self.fault = f"ended after {seconds:.0f} of its {self._length:.0f} seconds"

    def _live(self) -> Iterator[Frame]:
        started = time.monotonic()
        self._receiver = threading.Thread(target=self._receive, args=[started], daemon=True)
        self._receiver.start()
        while not self._stopped and time.monotonic() - started < self._seconds:
            self._arrived.clear()
            receiving = self._receiver.is_alive()
            if self._newest:
                yield self._newest.pop()
            elif receiving:
                self._arrived.wait(_POLL_SECONDS)
            else:
                return

    def _receive(self, started: float) -> None:
        """Decodes every frame as it comes, so that none waits in a buffer of the connection."""
        number, pause, lost = 0, _FIRST_PAUSE, False
        still = PurePosixPath(self._source.partition("?")[0]).suffix.lower() in SUFFIXES
        try:
            while not self._stopped:
                if (pixels := self._capture.read()[1]) is not None:
                    if lost:
                        say(f"Reconnected to {self.name}.")
                    self._newest.append(Frame(pixels, time.monotonic() - started, number))
                    self._arrived.set()
                    number, pause, lost = number + 1, _FIRST_PAUSE, False
                    continue
                if self._stopped or not number or (still and number == 1):
                    return  # it holds no video, or one photograph
                if not lost:
                    say(f"Lost {self.name}. Reconnecting.")
                self._capture.release()
                time.sleep(pause)
                pause, lost = min(2 * pause, _LONGEST_PAUSE), True
                if not self._stopped:
                    self._capture = self._connect()
        finally:
            self._capture.release()
