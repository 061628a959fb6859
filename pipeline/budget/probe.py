"""Measures what the budget depends on: this machine's speed, and the latency of each size."""

import shutil
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from pipeline.config.params import Params
from pipeline.latency.timing import time_models
from scnet.data.shards import Dataset
from scnet.data.tiling import typical_size
from scnet.errors import UserError
from scnet.inference.latency import write_untrained
from scnet.model.card import read_card, write_card
from scnet.model.network import SCNet
from scnet.model.spec import ModelSpec
from scnet.training.device import compute_dtype, to_input

_SECONDS_A_SIZE = 0.8
_RUNS = 3


def start_seconds() -> float:
    """Starting Python and importing a library, which is what most of the fixed costs are."""
    return _least_seconds(partial(subprocess.run, [sys.executable, "-c", "import cv2"], check=True))


def network_seconds(spec: ModelSpec, size: int) -> float:
    """One pass of a square image through the trainable layers, in PyTorch on this CPU."""
    return _pass_seconds(SCNet(replace(spec, encoder=""), 1), size)


def encoder_seconds(name: str, size: int) -> float:
    """The same for an encoder, as the feature cache runs it. It needs no download."""
    from scnet.model.encoder import Encoder  # importing timm takes seconds

    return _pass_seconds(Encoder(name).copy_in(compute_dtype(torch.device("cpu"))), size)


def _pass_seconds(network: torch.nn.Module, size: int) -> float:
    dtype = compute_dtype(cpu := torch.device("cpu"))
    run: Callable[[torch.Tensor], object] = network.eval().to(dtype)
    image = to_input(torch.zeros(1, size, size, 3, dtype=torch.uint8), cpu, dtype)
    with torch.inference_mode():
        return _least_seconds(partial(run, image))


def _least_seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=_RUNS))


def fetch(encoder: str) -> None:
    """Download the encoder's weights unless they are here. UserError if that fails."""
    from scnet.model.encoder import Encoder

    Encoder(encoder).load_pretrained(encoder)


def latencies(
    spec: ModelSpec, dataset: Dataset, tiles: tuple[int, ...], sizes: Sequence[int], params: Params
) -> list[float]:
    """The untrained network's latency in ms at each size, timed as `release` will time it."""
    release, classes = params.release, len(dataset.classes)
    whole = typical_size(dataset.split("train").sizes) if tiles else None
    with tempfile.TemporaryDirectory(prefix="scnet-") as scratch:
        (model := Path(scratch, "model")).mkdir()
        write_untrained(model, spec, classes, sizes[0], release.format, int8=bool(release.int8))
        card = replace(read_card(model), tiles=tiles, image_size=whole)
        folders = [shutil.copytree(model, Path(scratch, str(size))) for size in sizes]
        for folder, size in zip(folders, sizes, strict=True):
            write_card(folder, replace(card, size=size))
        try:
            timed = time_models(folders, params.timing, _SECONDS_A_SIZE * len(sizes))
        except RuntimeError as error:
            raise UserError(f"Cannot time the network in {release.format}: {error}") from None
    return [latency.paced_ms for latency in timed]
