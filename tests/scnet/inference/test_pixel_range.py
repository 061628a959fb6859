"""A model scales images of more than 8 bits by the range of the data that it trained on."""

import cv2
import numpy as np
from PIL import Image

import scnet
from scnet.inference.export import export


def test_a_dark_frame_is_scaled_by_the_models_range_in_every_form(make_model, dataset, tmp_path):
    dark = dataset.split("val").image(0)[..., 0] // 4
    stored = dark.astype(np.uint16) * 16
    cv2.imwrite(str(tmp_path / "frame.png"), stored)
    model = make_model(pixel_range=(0, 255 * 16))
    export(model, tmp_path / "onnx", format="onnx")
    for detector in (scnet.load(model, exact=True), scnet.load(tmp_path / "onnx")):
        expected = detector(np.dstack([dark] * 3), threshold=0.01).scores
        assert len(expected)
        for image in (tmp_path / "frame.png", stored, Image.fromarray(stored)):
            assert detector(image, threshold=0.01).scores.tolist() == expected.tolist()
