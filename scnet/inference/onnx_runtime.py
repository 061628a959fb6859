"""ONNX Runtime on a CPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from scnet.errors import UserError
from scnet.inference.runtime import PROPOSALS, Runtime
from scnet.machine import thread_limit
from scnet.model.card import MODEL_FILES, ModelCard, check_class_count

_NOTHING = np.ones(1, np.float32)  # no score exceeds 1, so the graph's own NMS has no work


class OnnxRuntime(Runtime):
    def __init__(self, folder: Path, card: ModelCard) -> None:
        super().__init__(card)
        self.name = f"ONNX Runtime {'int8' if card.precision == 'int8' else 'fp32'}"
        path = folder / MODEL_FILES["onnx"][0]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_limit()
        # Threads that spin after a run take the cores from image decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            self.session = onnxruntime.InferenceSession(
                path, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime has no public exception type
            raise UserError(f"{path} is missing or damaged: {error}") from None
        if trained := self.session.get_modelmeta().custom_metadata_map.get("classes"):
            check_class_count(folder, card, int(trained))

    def forward(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        return self.session.run(PROPOSALS, {"image": pixels, "threshold": _NOTHING})
