"""A detector of the Hugging Face hub, run through `transformers`."""

import threading

import numpy as np
import torch
from transformers import AutoImageProcessor, AutoModelForObjectDetection
from transformers.utils import logging

from scnet.errors import UserError
from scnet.inference.detections import Detections
from scnet.inference.nms import suppress

# DETR and YOLOS score with a softmax, which puts even false boxes above 0.5. Others use a sigmoid.
_SOFTMAX_TYPES = ("detr", "yolos", "table-transformer")
_SOFTMAX_THRESHOLD, _SIGMOID_THRESHOLD = 0.9, 0.5
_DOUBLE_IOU = 0.7  # these models have no NMS, and now and then find an object twice
_UNUSED = "N/A"  # the name of the gaps in COCO's ids


class HubDetector:
    """Loads safetensors only, and never runs code from the model's repository."""

    def __init__(self, name: str, device: str) -> None:
        """`name` is a repository such as `facebook/detr-resnet-50`, or a downloaded folder."""
        logging.set_verbosity_error()
        try:
            self._processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
            model, report = AutoModelForObjectDetection.from_pretrained(
                name, trust_remote_code=False, use_safetensors=True, output_loading_info=True
            )
        except Exception as error:  # the hub's client and transformers raise many kinds
            reason = str(error).strip().partition("\n")[0]
            raise UserError(
                f"Cannot load {name!r} as an object detector of transformers: {reason}\nIt is "
                "downloaded once from the Hugging Face hub. With no network, copy its cache "
                "(HF_HOME) from another machine."
            ) from None
        if lacking := report["missing_keys"]:  # transformers would fill them with random numbers
            raise UserError(f"{name} is not a trained detector: it lacks {min(lacking)}.")
        self._model = model.to(device).eval()
        self._lock = threading.Lock()  # one image at a time already uses every core
        names = [name for _, name in sorted(model.config.id2label.items())]
        self.classes = tuple(dict.fromkeys(name for name in names if name != _UNUSED))
        self._labels = np.array([-1 if n == _UNUSED else self.classes.index(n) for n in names])
        softmax = model.config.model_type in _SOFTMAX_TYPES
        self.threshold = _SOFTMAX_THRESHOLD if softmax else _SIGMOID_THRESHOLD

    def __call__(self, pixels: np.ndarray, threshold: float) -> Detections:
        """The objects in an (H, W, 3) RGB image."""
        height, width = pixels.shape[:2]
        with self._lock, torch.inference_mode():
            inputs = self._processor(pixels, return_tensors="pt", input_data_format="channels_last")
            outputs = self._model(**inputs.to(self._model.device, self._model.dtype))
            (found,) = self._processor.post_process_object_detection(
                outputs, threshold=threshold, target_sizes=[(height, width)]
            )
        boxes = (
            found["boxes"].float().cpu().numpy().clip(0, np.array([width, height] * 2, np.float32))
        )
        scores = found["scores"].float().cpu().numpy()
        labels = self._labels[found["labels"].cpu().numpy()]
        real = (labels >= 0) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        boxes, scores, labels = boxes[real], scores[real], labels[real]
        kept, scores = suppress(
            boxes, scores, labels,
            method="hard", iou=_DOUBLE_IOU, threshold=threshold, limit=len(boxes),
        )  # fmt: skip
        return Detections(boxes[kept], scores, labels[kept])
