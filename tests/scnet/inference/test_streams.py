"""Streams from a camera's server that each test starts on loopback."""

import base64
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

import scnet
from pipeline.cli import app
from scnet.inference import streams
from scnet.inference.streams import StreamReader, is_stream
from scnet.inference.video import Frame, VideoReader, mp4_writer
from scnet.text import masked_address

LOGIN = "admin:hunter2"


class Camera(BaseHTTPRequestHandler):
    """Motion JPEG behind a password. A frame's shade is the number of its connection times 40."""

    def do_GET(self):
        server = self.server
        if self.headers["Authorization"] != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            return self.start(401, {"WWW-Authenticate": 'Basic realm="c"', "Content-Length": 0})
        if self.path in server.files:
            self.start(200, {"Content-Length": len(server.files[self.path])})
            return self.wfile.write(server.files[self.path])
        self.start(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
        server.connections += 1
        own = server.connections
        image = np.full((32 + 16 * own, 64, 3), (0, 0, 40 * own), np.uint8)
        data = cv2.imencode(".jpg", image)[1].tobytes()
        head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(data)
        with suppress(OSError):
            while server.dropped < own:
                if server.silent < own:
                    self.wfile.write(head + data + b"\r\n")
                    server.sent += 1
                time.sleep(0.005)
        server.left.set()

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        server.connections = server.sent = server.dropped = server.silent = 0
        server.files, server.left = {}, threading.Event()
        server.url = f"http://{LOGIN}@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.dropped = sys.maxsize
        server.shutdown()


@pytest.fixture
def detector(exports):
    return scnet.load(exports["onnx"])


@pytest.fixture
def clip(tmp_path, picture):
    with mp4_writer(path := tmp_path / "clip.mp4", (96, 64), 10) as append:
        for number in range(12):
            append(Frame(picture(96, 64, number % 4), number / 10))
    return path


def test_a_video_gives_every_frame_with_what_a_call_finds(detector, clip, assert_same):
    frames = list(detector.stream(clip, threshold=0.2))
    assert [frame.number for frame in frames] == list(range(12))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(12) / 10)
    for frame, plain in zip(frames, VideoReader(clip), strict=True):
        assert np.array_equal(frame.pixels, plain.pixels) and len(frame.found)
        assert_same(frame.found, detector(plain.pixels, 0.2))


def test_an_address_of_a_recording_or_a_photograph_ends(detector, camera, clip, picture):
    camera.files["/clip.mp4"] = clip.read_bytes()
    camera.files["/a.jpg"] = cv2.imencode(".jpg", picture(96, 64))[1].tobytes()
    assert [frame.number for frame in detector.stream(f"{camera.url}/clip.mp4")] == list(range(12))
    assert len(list(islice(detector.stream(f"{camera.url}/a.jpg"), 3))) == 1


def test_a_slow_consumer_gets_a_new_frame_and_leaving_disconnects(detector, camera):
    for frame in detector.stream(camera.url):
        if camera.sent >= 200 and frame.number:
            break
        while camera.sent < 200:
            time.sleep(0.01)
    assert frame.number > 100
    assert frame.pixels[0, 0].tolist() == pytest.approx([40, 0, 0], abs=3)
    assert camera.left.wait(30)


@pytest.mark.parametrize("fault", ["dropped", "silent"])
def test_a_lost_stream_reconnects(camera, monkeypatch, capfd, fault):
    monkeypatch.setattr(streams, "TIMEOUT_SECONDS", 1.5)
    numbers = []
    with closing(StreamReader(camera.url, seconds=60)) as reader:
        for frame in reader:
            setattr(camera, fault, 1)
            numbers.append(frame.number)
            if frame.pixels[0, 0, 0] > 60:
                break
    assert camera.connections > 1 and numbers == sorted(set(numbers))
    said = capfd.readouterr().err
    assert "Reconnected to http://***@127.0.0.1" in said and "hunter2" not in said


def test_ctrl_c_keeps_the_outputs_and_no_log_shows_the_password(exports, camera, tmp_path):
    loud = {"OPENCV_FFMPEG_LOGLEVEL": "56", "OPENCV_FFMPEG_DEBUG": "1"}
    loud |= {"OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_VIDEOIO_DEBUG": "1"}
    command = [Path(sys.executable).with_name("scnet"), "predict", exports["onnx"]]
    command += [f"{camera.url}/live?channel=2&pwd=hunter2", "--threshold", "0"]
    command += ["--json", "found.json", "--draw", "drawn"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=os.environ | loud, text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
    ) as process:  # fmt: skip
        said = ""
        for line in process.stdout:
            said += line
            if " frame " in line and not camera.dropped:
                camera.dropped = 1  # it comes back at another size
            elif " frame " in line and "Reconnected" in said:
                process.send_signal(signal.SIGINT)
                break
        said += process.stdout.read()
    assert process.returncode == 0, said
    (drawing,) = (tmp_path / "drawn").glob("*.mp4")
    results = (tmp_path / "found.json").read_text()
    assert json.loads(results)[0]["file_name"].endswith("/live?channel=2&***")
    assert len(list(VideoReader(drawing))) > 1
    assert "hunter2" not in said + results + drawing.name


def test_seconds_ends_a_stream(exports, camera):
    result = CliRunner().invoke(app, ["predict", str(exports["onnx"]), camera.url, "--seconds=1"])
    assert result.exit_code == 0 and " frame " in result.stdout


def test_mistakes_are_named_without_the_password(detector, camera, clip, capfd):
    wrong = camera.url.replace("hunter2", "hunter3")
    for mistake, words in [
        (lambda: next(detector.stream(wrong)), "Check the address, the user name"),
        (lambda: next(detector.stream(wrong.replace("http", "htp"))), "Use one of rtsp"),
        (lambda: next(detector.stream(1900)), "from 0 to 99"),
        (lambda: next(detector.stream(clip.with_name("none.mp4"))), "no such file"),
        (lambda: detector(wrong), "Cannot read"),
        (lambda: scnet.load(wrong), "not a model"),
    ]:
        with pytest.raises(scnet.UserError, match=words) as error:
            mistake()
        assert "hunter" not in str(error.value) + "".join(capfd.readouterr())


def test_a_number_is_a_camera_unless_it_names_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("7").mkdir()
    assert list(map(is_stream, [7, "0", "7", "0.mp4"])) == [True, True, False, False]


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://cam:554/main", "rtsp://cam:554/main"),
        ("rtsp://me:p@ss/w#o rd@cam/main", "rtsp://***@cam/main"),
        ("rtsp://me:what?@cam/main", "rtsp://***"),
        ("http://cam/video?user=me&pwd=a&b&channel=1", "http://cam/video?***&***&***&channel=1"),
        ("http://cam/video?pwd=a@b", "http://***"),
        ("rtsp://cam/user=me_password=abc_channel=1", "rtsp://cam/user=me_password=***"),
    ],
)
def test_addresses_are_masked(address, shown):
    assert masked_address(address) == shown
