"""OpenVINO on a CPU, in bf16 where the processor has it. Decoding stays in float32."""

from collections.abc import Sequence
from copy import copy
from functools import cache, lru_cache, partial
from pathlib import Path

import numpy as np
import openvino as ov

from scnet.errors import UserError
from scnet.inference import agreement
from scnet.inference.runtime import PROPOSALS, Runtime
from scnet.machine import thread_limit
from scnet.model.card import MODEL_FILES, ModelCard, check_class_count

_SHAPES = 20  # compiled shapes that are kept; photographs have about this many aspect ratios


@cache
def _core() -> ov.Core:
    """One Core, kept for the life of the process.

    The CPU plugin puts the process's signal stack in its own memory, and is unloaded with the last
    Core. After that any signal, such as Ctrl-C, would be a segmentation fault.
    """
    core = ov.Core()
    core.set_property({"ENABLE_MMAP": False})  # Windows cannot move or replace a mapped file
    return core


def has_bf16() -> bool:
    return "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoRuntime(Runtime):
    """Compiles once for each input shape, which runs a third quicker than a dynamic shape.

    A model with an encoder is compiled once for all, since a shape costs it seconds and gains 5%.
    """

    def __init__(self, folder: Path, card: ModelCard, *, exact: bool = False) -> None:
        super().__init__(card)
        self.core, path = _core(), folder / MODEL_FILES["openvino"][0]
        try:
            whole = self.core.read_model(path)
            wanted = whole.get_rt_info("allow_bf16").astype(bool) and not exact
        except RuntimeError:
            raise UserError(f"{path} or its .bin is missing or damaged.") from None
        if whole.has_rt_info("classes"):
            check_class_count(folder, card, whole.get_rt_info("classes").astype(int))
        outputs = [whole.output(name) for name in PROPOSALS]
        self.model = ov.Model(outputs, [whole.input("image").get_node()])
        self.config: dict[str, object] = {"PERFORMANCE_HINT": "LATENCY"}
        if threads := thread_limit():  # other processes have the other cores, so do not pin
            self.config |= {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        bf16 = wanted and has_bf16()
        # An export that was made on a CPU without bf16 has never been tried in it.
        self.unchecked = bf16 and whole.has_rt_info("bf16_unchecked")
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
        results = request.infer(share_outputs=True)
        return outputs or results.to_tuple()

    def replicas(self, count: int) -> Sequence[Runtime]:
        """Each replica gets a share of the cores. They share one compiled model."""
        config = self.config | {"NUM_STREAMS": count, "ENABLE_CPU_PINNING": False}
        compiled = lru_cache(_SHAPES)(partial(self._compile, config))
        replicas = [copy(self) for _ in range(count)]
        for replica in replicas:
            replica._compiled = compiled
            replica._request = lru_cache(_SHAPES)(replica._new_request)
        return replicas

    def _compile(
        self, config: dict[str, object], shape: tuple[int, ...] | None
    ) -> ov.CompiledModel:
        model = self.model.clone()
        if shape:
            model.reshape(list(shape))
        return self.core.compile_model(model, "CPU", config)

    def _new_request(self, shape: tuple[int, ...]) -> tuple[ov.InferRequest, np.ndarray, list]:
        """A request for one shape, and views of its input and of any fixed output buffers."""
        if self.card.spec.encoder:
            request = self._compiled(None).create_infer_request()
            request.set_input_tensor(ov.Tensor(ov.Type.u8, list(shape)))
            return request, request.get_input_tensor().data, []
        request = self._compiled(shape).create_infer_request()
        outputs = [request.get_tensor(name).data for name in PROPOSALS]
        return request, request.get_input_tensor().data, outputs


def open_checked(folder: Path, card: ModelCard, *, exact: bool) -> OpenVinoRuntime:
    """Uses bf16 only if it agrees with float32. That is checked here if the export could not."""
    runtime = OpenVinoRuntime(folder, card, exact=exact)
    if runtime.unchecked:
        reference = OpenVinoRuntime(folder, card, exact=True)
        image = agreement.generated_image((640, 360))
        if not agreement.difference(reference, runtime, [image]).within(agreement.HALF):
            return reference
    return runtime
