"""Images with more than 8 bits a channel, or more than three bands."""

import io
import pickle

import cv2
import numpy as np
import pytest
import tifffile

from scnet.data import limits
from scnet.data.images import ImageTooLargeError, decode
from scnet.errors import UserError

RGB = np.full((40, 80, 3), (20, 90, 60), np.uint8)
RGB[10:30, 20:60] = 220, 40, 40
INFRARED = np.where(RGB[..., :1] == 220, 10, 180).astype(np.uint8)


def png(values, ending=".png"):
    return cv2.imencode(ending, values if values.ndim == 2 else values[..., ::-1])[1].tobytes()


def tiff(values, **options):
    data = io.BytesIO()
    tifffile.imwrite(data, values, **options)
    return data.getvalue()


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(
    "save",
    [png, lambda v: png(v, ".ppm"), lambda v: tiff(v, photometric="rgb", compression="lzw")],
    ids=["png", "ppm", "tiff"],
)
def test_colour_of_any_depth_keeps_its_colours(bits, save):
    np.testing.assert_allclose(decode(save(RGB.astype(np.uint16) << bits - 8)), RGB, atol=1)


@pytest.mark.parametrize("bits", [10, 12, 14])
def test_a_hot_pixel_does_not_darken_an_image(bits):
    grey = RGB[..., 0].astype(np.uint16) << bits - 8
    grey[0, 5] = 65535
    np.testing.assert_allclose(decode(png(grey))[1:, :, 0], RGB[1:, :, 0], atol=1)


def prepared_from(source, frames):
    for number, frame in enumerate(frames):
        source.write(f"images/val/{number}.png", png(frame.astype(np.uint16)))
        source.write(f"labels/val/{number}.txt", "0 0.5 0.5 0.5 0.5")
    return source.prepare()


def test_one_range_serves_a_dataset_so_dark_frames_stay_dark(source):
    gains = [16, 15, 14, 2, 250]  # the last is one frame with a flash
    dataset = prepared_from(source, [RGB.astype(int) * gain for gain in gains]).dataset
    split = pickle.loads(pickle.dumps(dataset.split("val")))
    assert dataset.pixel_range == (0, 4095)
    assert [int(split.image(index).max()) for index in range(5)] == [219, 205, 192, 27, 255]


def test_a_thermal_cameras_narrow_band_is_stretched(source):
    frames = [29000 + RGB[..., 0].astype(int) * 2 + offset for offset in range(3)]
    image = prepared_from(source, frames).dataset.split("val").image(1)
    assert (image.min(), image.max()) == (0, 255)


def test_frames_far_outside_the_range_are_counted(source):
    frames = [RGB.astype(int) * gain for gain in (250, 251, 252, 4)]
    assert "1 images are almost black" in prepared_from(source, frames).summary["warnings"][-1]


def test_floats_with_missing_values():
    values = RGB[..., 0] / np.float32(255)
    values[0, :2] = np.nan, np.inf
    assert (decode(tiff(values))[1:, :, 0] == RGB[1:, :, 0]).all()


FOUR = np.dstack([RGB, INFRARED])
BANDS = {
    "infrared tagged as alpha": tiff(FOUR, photometric="rgb", extrasamples=["unassalpha"]),
    "planar": tiff(FOUR.transpose(2, 0, 1), photometric="minisblack", planarconfig="separate"),
    "12 bits": tiff(FOUR.astype("u2") * 16, photometric="minisblack", planarconfig="contig"),
    "a page a channel": tiff(FOUR.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"}),
}


@pytest.mark.parametrize("kind", BANDS)
def test_the_first_three_bands_are_rgb_and_the_rest_are_reported(source, kind):
    source.yolo().write("images/val/c.jpg", BANDS[kind])
    prepared = source.prepare()
    np.testing.assert_allclose(prepared.dataset.split("val").image(0), RGB, atol=1)
    assert prepared.repairs == {"extra_bands": 1}


def test_a_tiffs_real_transparency_lies_on_white():
    cut_out = np.dstack([RGB, (INFRARED == 10) * np.uint8(255)])
    pixels = decode(tiff(cut_out, photometric="rgb", extrasamples=["unassalpha"]))
    assert (pixels[0, 0].tolist(), pixels[20, 40].tolist()) == ([255] * 3, [220, 40, 40])


def test_damaged_and_oversized_tiffs_are_refused(monkeypatch):
    with pytest.raises(UserError, match="truncated or damaged"):
        decode(BANDS["planar"][:-500])
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 3000)
    with pytest.raises(ImageTooLargeError):
        decode(BANDS["planar"])
