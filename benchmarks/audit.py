"""How many of an audit's first suspects are known mistakes: python -m benchmarks.audit [DATA]..."""

import shutil
import time
from functools import partial
from typing import Annotated

import typer

import scnet
from benchmarks.harness import WORK, Figures, case, isolated, source
from benchmarks.spoiling import figures, spoil
from scnet.data.prepare import open_dataset

_SHARE = 0.05


def measure(name: str, data: str, minutes: float, seed: int) -> Figures:
    """The audit's page stays in the work folder, to look at the suspects that were not spoilt."""
    folder = WORK / "audits" / name
    shutil.rmtree(folder, ignore_errors=True)
    spoilt = spoil(open_dataset(source(data)), folder / "data", _SHARE, seed)
    started = time.perf_counter()
    suspects = scnet.audit(folder / "data", folder / "audit", minutes=minutes)
    seconds = round(time.perf_counter() - started, 1)
    return figures([suspect._asdict() for suspect in suspects], spoilt) | {"seconds": seconds}


def main(
    datasets: Annotated[list[str] | None, typer.Argument()] = None,
    minutes: float = 5,
    seed: Annotated[int, typer.Option(help="Of the spoiling. The ranking was tuned on 0.")] = 1,
) -> None:
    for data in datasets or ("bccd", "aquarium"):
        name = f"audit-{data}-{minutes:g}min-seed{seed}"
        case(name, partial(isolated, measure, name, data, minutes, seed))


if __name__ == "__main__":
    typer.run(main)
