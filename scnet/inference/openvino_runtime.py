"""OpenVINO on a CPU, in bf16 where the processor has it. Decoding stays in float32."""

from collections.abc import Sequence
from copy import copy
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
import openvino as ov

from scnet.errors import UserError
from scnet.inference.runtime import PROPOSALS, Runtime, thread_limit
from scnet.model.card import ModelCard

FILE = "model.xml"
_SHAPES = 20  # compiled at once; photographs come in about this many


@cache
def _core() -> ov.Core:
    """One for the life of the process.

    The CPU plugin puts the process's signal stack in its own memory, and is unloaded with the last
    Core. After that any signal, such as Ctrl-C, would be a segmentation fault.
    """
    return ov.Core()


class OpenVinoRuntime(Runtime):
    """Compiles once for each input shape, which runs a third quicker than a dynamic shape."""

    def __init__(self, folder: Path, card: ModelCard, *, exact: bool = False) -> None:
        super().__init__(card)
        self.core = _core()
        try:
            whole = self.core.read_model(folder / FILE)
            wanted = whole.get_rt_info("allow_bf16").astype(bool) and not exact
        except RuntimeError:
            raise UserError(f"{folder / FILE} or its .bin is missing or damaged.") from None
        outputs = [whole.output(name) for name in PROPOSALS]
        self.model = ov.Model(outputs, [whole.input("image").get_node()])
        self.config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
        if threads := thread_limit():  # other processes have the other cores, so do not pin
            self.config |= {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        bf16 = wanted and "BF16" in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # Left to itself, OpenVINO picks fp16 on Arm, which is too coarse for pixel coordinates.
        self.config["INFERENCE_PRECISION_HINT"] = "bf16" if bf16 else "f32"
        precision = "int8" if card.precision == "int8" else "bf16" if bf16 else "fp32"
        self.name = f"OpenVINO {precision}"
        self._compiled = lru_cache(_SHAPES)(partial(self._compile, self.config))
        self._request = lru_cache(_SHAPES)(self._new_request)

    def input_buffer(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._request(shape)[1]

    def forward(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        request, given, outputs = self._request(pixels.shape)
        if pixels is not given:
            given[...] = pixels
        request.infer(share_outputs=True)
        return outputs

    def replicas(self, count: int) -> Sequence[Runtime]:
        """Each has a share of the cores, and they have their compiled weights in common."""
        config = self.config | {"NUM_STREAMS": count, "ENABLE_CPU_PINNING": False}
        compiled = lru_cache(_SHAPES)(partial(self._compile, config))
        replicas = [copy(self) for _ in range(count)]
        for replica in replicas:
            replica._compiled = compiled
            replica._request = lru_cache(_SHAPES)(replica._new_request)
        return replicas

    def _compile(self, config: dict[str, object], shape: tuple[int, ...]) -> ov.CompiledModel:
        model = self.model.clone()
        model.reshape(list(shape))
        return self.core.compile_model(model, "CPU", config)

    def _new_request(self, shape: tuple[int, ...]) -> tuple[ov.InferRequest, np.ndarray, list]:
        """A request for one shape, and views of its input and output buffers."""
        request = self._compiled(shape).create_infer_request()
        outputs = [request.get_tensor(name).data for name in PROPOSALS]
        return request, request.get_input_tensor().data, outputs
