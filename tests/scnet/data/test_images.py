import io

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from scnet.data.images import decode
from scnet.errors import UserError

ORANGE = (240, 120, 0)


def saved(image, format, **options):
    data = io.BytesIO()
    image.save(data, format, **options)
    return data.getvalue()


def marked(orientation, format="JPEG"):
    """An 80x40 stored image, black but for a white box at [8, 8, 32, 16]."""
    pixels = np.zeros((40, 80, 3), np.uint8)
    pixels[8:16, 8:32] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(Image.fromarray(pixels), format, exif=exif)


def white_box(pixels):
    rows, columns = np.nonzero(pixels[..., 1] > 128)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize(
    ("image", "format", "colour"),
    [
        (Image.new("RGB", (16, 8), ORANGE), "JPEG", ORANGE),
        (Image.new("RGB", (16, 8), ORANGE), "WEBP", ORANGE),
        (Image.new("RGB", (16, 8), ORANGE), "BMP", ORANGE),
        (Image.new("RGB", (16, 8), ORANGE).convert("CMYK"), "JPEG", ORANGE),
        (Image.new("RGB", (16, 8), ORANGE).quantize(), "PNG", ORANGE),
        (Image.new("RGBA", (16, 8), (*ORANGE, 255)), "PNG", ORANGE),
        (Image.new("RGBA", (16, 8), (*ORANGE, 0)), "PNG", (255, 255, 255)),
        (Image.new("L", (16, 8), 90), "JPEG", (90, 90, 90)),
        (Image.new("1", (16, 8), 1), "PNG", (255, 255, 255)),
        (Image.new("I;16", (16, 8), 32768), "PNG", (128, 128, 128)),
        (Image.new("I;16", (16, 8), 2048), "TIFF", (128, 128, 128)),
        (Image.new("F", (16, 8), 0.5), "TIFF", (128, 128, 128)),
    ],
)
def test_every_mode_becomes_rgb(image, format, colour):
    pixels = decode(saved(image, format))
    assert (pixels.shape, pixels.dtype) == ((8, 16, 3), np.uint8)
    assert pixels.flags.c_contiguous and pixels.flags.writeable
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, pixels.shape), atol=3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_are_upright(orientation, format):
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(marked(orientation)))))
    pixels = decode(marked(orientation, format))
    assert (pixels.shape, white_box(pixels)) == (expected.shape, white_box(expected))


@pytest.mark.parametrize(
    ("longest", "width"), [(None, 400), (201, 400), (200, 200), (99, 100), (8, 50)]
)
def test_reduced_decoding_never_goes_below_the_side_asked_for(longest, width):
    pixels = decode(saved(Image.new("RGB", (400, 240), ORANGE), "JPEG"), longest)
    assert pixels.shape == (width * 3 // 5, width, 3)
    np.testing.assert_allclose(pixels[0, 0], ORANGE, atol=3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "BMP"])
@pytest.mark.parametrize("share", [0, 0.02, 0.5, 0.9])
def test_truncated_files_are_refused(source, format, share):
    data = source.picture(0, (200, 200), format)
    with pytest.raises(UserError):
        decode(data[: int(len(data) * share)], longest=32)


@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_land_on_the_objects_of_a_rotated_image(source, orientation, drawn_on):
    source.coco().write("val/c.jpg", marked(orientation))
    x1, y1, x2, y2 = map(int, white_box(decode(marked(orientation))))

    def label(content):
        content["annotations"] = [{**content["annotations"][0], "bbox": [8, 8, 24, 8]}]
        if drawn_on == "upright":
            content["images"][0].update(width=40, height=80)
            content["annotations"][0]["bbox"] = [x1, y1, x2 - x1, y2 - y1]

    source.edit("val/labels.json", label)
    prepared = source.prepare()
    val = prepared.dataset.split("val")
    assert val.objects(0).boxes.tolist() == [white_box(val.image(0))]
    assert val.sizes.tolist() == [[40, 80]]
    assert prepared.repairs == ({"turned": 1} if drawn_on == "stored" else {})


def test_yolo_fractions_are_of_the_upright_image(source):
    source.yolo().write("images/val/c.jpg", marked(6))
    source.write("labels/val/c.txt", "0 0.7 0.25 0.2 0.3")
    val = source.prepare().dataset.split("val")
    assert val.objects(0).boxes.tolist() == [white_box(val.image(0))]


def test_a_png_named_jpeg(source):
    source.yolo().image("images/val/c.jpg", format="PNG")
    assert source.prepare().scene == source.SCENE


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("RGB", {}),
        ("RGB", {"progressive": True}),
        ("RGB", {"restart_marker_rows": 1}),
        ("CMYK", {}),
    ],
)
def test_a_jpeg_with_whole_pixels_and_no_end_marker_is_read(source, mode, options):
    data = saved(Image.open(io.BytesIO(source.picture(0))).convert(mode), "JPEG", **options)
    np.testing.assert_allclose(decode(data[:-2]), decode(data), atol=1)
    with pytest.raises(UserError, match="truncated"):
        decode(data[:-40])


def test_heic_is_refused_by_name():
    with pytest.raises(UserError, match=r"HEIC.*Convert them to JPEG"):
        decode(b"\0\0\0\x18ftypheic" + bytes(40))


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("options", [{}, {"progressive": True, "subsampling": 0}])
def test_the_decoder_of_large_jpegs_gives_the_same_pixels(mode, options, monkeypatch):
    noise = np.random.default_rng(0).integers(256, size=(75, 101, 3), dtype=np.uint8)
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    Image.fromarray(noise).convert(mode).save(file := io.BytesIO(), "JPEG", exif=exif, **options)
    expected = decode(data := file.getvalue())
    monkeypatch.setattr("scnet.data.images._LARGE_JPEG", 0)
    np.testing.assert_array_equal(decode(data), expected)
    with pytest.raises(UserError, match="truncated or damaged"):
        decode(data[: len(data) // 2])
