import resource
import struct
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest

from scnet.inference.video import Frame, VideoReader, mp4_writer

CODECS = {"avi": "MJPG", "mp4": "mp4v", "mkv": "mp4v", "wmv": "WMV2", "flv": "FLV1", "ts": "mp4v"}
NOISE = np.random.default_rng(0).integers(0, 256, (30, 64, 96, 3), np.uint8)


def write(path):
    codec = cv2.VideoWriter.fourcc(*CODECS[path.suffix[1:]])
    writer = cv2.VideoWriter(str(path), codec, 25, (96, 64))
    for pixels in NOISE:
        writer.write(pixels)
    writer.release()
    return bytearray(path.read_bytes())


def read(path):
    with closing(VideoReader(path)) as video:
        return len(list(video)), video.fault


@pytest.mark.parametrize("suffix", CODECS)
def test_a_whole_video_has_no_fault_even_with_a_cameras_trailer(tmp_path, suffix):
    content = write(path := tmp_path / f"a.{suffix}")
    assert read(path) == (30, "")
    path.write_bytes(content + b"SEFT and other notes")
    assert read(path) == (30, "")


@pytest.mark.parametrize("suffix", ["avi", "mkv", "wmv", "flv"])
def test_half_a_video_is_read_and_named(tmp_path, suffix):
    content = write(path := tmp_path / f"a.{suffix}")
    path.write_bytes(content[: len(content) // 2])
    count, fault = read(path)
    assert 0 < count < 30 and f" {count} " in fault


def test_an_mp4_with_its_index_first_is_cut_off(tmp_path):
    content = write(path := tmp_path / "a.mp4")
    path.write_bytes(content + struct.pack(">I4s", 5000, b"mdat") + bytes(100))
    assert read(path) == (30, "is cut off after 30 frames")


def test_a_container_that_lasts_longer_than_its_video_is_whole(tmp_path):
    """As with a longer audio track, or a variable frame rate."""
    content = write(path := tmp_path / "a.mkv")
    duration = content.index(b"\x44\x89\x88") + 3
    content[duration : duration + 8] = struct.pack(">d", 4000)
    path.write_bytes(content)
    assert VideoReader(path).stated_frames == 100
    assert read(path) == (30, "")


def test_an_mp4_that_was_trimmed_without_encoding_is_whole(tmp_path):
    content = write(path := tmp_path / "a.mp4")
    edit = content.index(b"elst") + 12
    content[edit : edit + 4] = struct.pack(">I", 600)  # milliseconds to show
    path.write_bytes(content)
    assert read(path) == (15, "")


def test_frames_after_a_damaged_stretch_are_read(tmp_path):
    content = write(path := tmp_path / "a.mp4")
    start, end = len(content) // 3, len(content) // 2
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
    count, fault = read(path)
    assert 20 < count < 30 and "damaged" in fault


def test_a_drawing_of_a_variable_rate_lasts_as_long(tmp_path):
    with mp4_writer(path := tmp_path / "a.mp4", (95, 63), 10) as append:
        for shade, seconds in [(0, 5.0), (100, 5.1), (200, 5.5)]:
            append(Frame(np.full((63, 95, 3), shade, np.uint8), seconds))
    assert [round(frame.pixels.mean() / 100) for frame in VideoReader(path)] == [0, 1, 1, 1, 1, 2]


@pytest.mark.parametrize("missing", [10, 20_000])
def test_a_video_that_does_not_fit_the_disk_is_a_failure(tmp_path, missing):
    def draw(path):
        with mp4_writer(path, (96, 64), 25) as append:
            for number, pixels in enumerate(NOISE):
                append(Frame(pixels, number / 25))

    draw(whole := tmp_path / "whole.mp4")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="Cannot write the video"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (whole.stat().st_size - missing, before[1]))
        try:
            draw(tmp_path / "broken.mp4")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(Path(tmp_path).iterdir()) == [whole]
