"""Writes a trained model as ONNX or OpenVINO, and checks the result against PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import numpy as np
import onnx

from scnet.data.held_out import TRAINED_ON, copy_record
from scnet.data.letterbox import fitted, letterbox, resize, size_of
from scnet.data.tiled_split import TiledSplit
from scnet.errors import UserError
from scnet.files import staged_folder
from scnet.inference import agreement
from scnet.inference.detector import load
from scnet.inference.onnx_graph import add_selection, trace
from scnet.inference.torch_runtime import TorchRuntime
from scnet.model.card import (
    CARD,
    MODEL_FILES,
    ExportFormat,
    ModelCard,
    check_model_out,
    read_card,
    read_trained_card,
    write_card,
)
from scnet.model.weights import load_network
from scnet.progress import say

if TYPE_CHECKING:
    from scnet.data.shards import Split
    from scnet.model.network import SCNet

CALIBRATION_IMAGES = 128
_CHECKED_IMAGES = 4


def export(
    model: Path,
    out: Path,
    format: ExportFormat,
    calibration: Split | None = None,
) -> agreement.Difference:
    """Exports the trained `model` to the folder `out`, which appears only if it passes the check.

    With `calibration`, the result is INT8, calibrated on some of that split's images.
    Returns how far the export is from PyTorch, at the precision that it will run in.
    """
    if format not in get_args(ExportFormat):
        raise UserError(f"The format must be onnx or openvino, not {format!r}.")
    check_export(model, out)
    network, card = load_network(model)
    images = [] if calibration is None else _sample(calibration, card)
    if images:
        say(f"Calibrating INT8 on {len(images)} images")
    reference = TorchRuntime(network, card)
    with staged_folder(out) as folder:
        write_export(network, card, folder, format, images)
        copy_record(model, folder)
        if images:
            deployed, checked = load(folder).runtime, images[:_CHECKED_IMAGES]
            found = agreement.require_agreement(reference, deployed, checked, agreement.INT8)
        elif not (found := _check_float(reference, folder)).within(agreement.HALF):
            say(f"This model will run in float32, because in bf16 {found}.")
            write_export(network, card, folder, format, allow_bf16=False)
            found = _check_float(reference, folder)
        earlier = MODEL_FILES[read_card(out).runtime] if (out / CARD).exists() else ()
        for name in {*earlier, TRAINED_ON} - set(MODEL_FILES[format]):
            (out / name).unlink(missing_ok=True)
    return found


def check_export(model: Path, out: Path) -> None:
    """Refuses a `model` that is exported already, or an `out` with anything but an export in it."""
    read_trained_card(model)
    check_model_out(out, exported=True)


def write_export(
    network: SCNet,
    card: ModelCard,
    folder: Path,
    format: ExportFormat,
    calibration: Sequence[np.ndarray] = (),
    *,
    allow_bf16: bool = True,
) -> None:
    """Writes the files of an export, unchecked."""
    graph = trace(network)
    card = replace(card, runtime=format)
    if calibration:
        from scnet.inference.quantise import quantise

        graph = quantise(graph, [letterbox(image, card.size) for image in calibration])
        card = replace(card, precision="int8", metrics={})  # those were the float model's
    add_selection(graph, card)
    path = folder / MODEL_FILES[format][0]
    if format == "onnx":
        onnx.helper.set_model_props(graph, {"classes": str(len(card.classes))})
        onnx.save(graph, path)
    else:
        import openvino as ov

        from scnet.inference.openvino_runtime import has_bf16

        converted = ov.Core().read_model(graph.SerializeToString())
        converted.set_rt_info(allow_bf16, "allow_bf16")
        converted.set_rt_info(len(card.classes), "classes")
        if not has_bf16():
            converted.set_rt_info(True, "bf16_unchecked")
        ov.save_model(converted, path, compress_to_fp16=False)
    write_card(folder, card)


def _sample(split: Split, card: ModelCard) -> list[np.ndarray]:
    """Images or tiles from all over the split, at the network's scale."""
    source = copy(split)
    source.pixel_range = card.pixel_range
    samples = TiledSplit(source, card.tiles, card.size) if card.tiles else source
    chosen = np.random.default_rng(0).permutation(len(samples))[:CALIBRATION_IMAGES]
    images = (samples.image(int(index), card.size) for index in chosen)
    return [resize(image, fitted(size_of(image), card.size)) for image in images]


def _check_float(reference: TorchRuntime, folder: Path) -> agreement.Difference:
    """Requires the same result in float32, and returns the difference in the usual precision."""
    wide, tall = (agreement.generated_image(size) for size in ((640, 360), (150, 500)))
    exact = load(folder, exact=True).runtime
    found = agreement.require_agreement(reference, exact, [wide, tall], agreement.EXACT)
    usual = load(folder).runtime
    return found if usual.name == exact.name else agreement.difference(reference, usual, [wide])
