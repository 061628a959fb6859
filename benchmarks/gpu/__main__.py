"""Checks everything that needs a GPU against the CPU, and times it.

    python -m benchmarks.gpu [CASE]...

It needs no data. The cases with sc-dino or a teacher download DINOv2.
"""

import json
import sys
from functools import partial
from typing import Annotated

import torch
import typer

from benchmarks.gpu import inference, training
from benchmarks.harness import Figures, isolated
from scnet.errors import UserError

_TEACHER: Figures = {"teacher": "vit_small_patch14_dinov2.lvd142m"}
_PAPER = {"size": 608, "multi_scale": False, "window": 1}
_NANO: Figures = {"size": 512, "batch": 32}
_RUNS: dict[str, tuple[str, str, Figures]] = {  # model, recipe, settings
    "sc-59": ("sc-59", "paper", _PAPER),
    "sc-nano": ("sc-nano", "fast", _NANO),
    "sc-nano-distilled": ("sc-nano", "fast", _NANO | _TEACHER),
    "sc-dino": ("sc-dino", "fast", _NANO),
}
CASES = {
    **{
        f"predict-{model}": partial(inference.checked_and_timed, model)
        for model in ("sc-59", "sc-nano", "sc-small", "sc-dino")
    },
    **{f"check-{name}": partial(training.checked, *run) for name, run in _RUNS.items()},
    **{f"train-{name}": partial(training.timed, *run) for name, run in _RUNS.items()},
}


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=", ".join(CASES))] = None,
) -> None:
    if unknown := set(cases or ()) - set(CASES):
        sys.exit(f"Error: There is no case {min(unknown)}. Choose from {', '.join(CASES)}.")
    if not torch.cuda.is_available():
        sys.exit("Error: PyTorch finds no GPU, so nothing was checked or timed.")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    failed = []
    for name in cases or CASES:
        try:
            print(name, json.dumps(isolated(CASES[name])), flush=True)
        except UserError as error:
            print(name, f"failed: {error}", flush=True)
            failed.append(name)
    if failed:
        sys.exit(f"Error: These failed: {', '.join(failed)}.")


if __name__ == "__main__":
    typer.run(main)
