"""What the benchmarks share: their folders, and cases that are saved as they end."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from scnet.errors import UserError
from scnet.files import read_json, write_json
from scnet.machine import machine_cores

WORK = Path(os.environ.get("SCNET_BENCHMARKS", Path(__file__).parent / "work")).resolve()
CORES = machine_cores()

Figures = dict[str, Any]


def source(name: str) -> Path:
    """A real dataset, in the folder that SCNET_DATASETS names."""
    if "SCNET_DATASETS" not in os.environ:
        raise UserError("Set SCNET_DATASETS to the folder of datasets (docs/benchmarks.md).")
    return Path(os.environ["SCNET_DATASETS"]).resolve() / name


def case(name: str, measure: Callable[[], Figures]) -> Figures:
    """Measure, print and save one case. A saved case is not measured again: delete its file."""
    path = WORK / "results" / f"{name}.json"
    if not path.exists():
        write_json(path, measure() | {"machine": f"{platform.machine()}, {CORES} cores"})
    figures: Figures = read_json(path)
    print(name, json.dumps(figures), flush=True)
    return figures


def isolated(measure: Callable[..., Figures], *arguments: Any) -> Figures:
    """Run `measure` in a new process, so that no side inherits the other's threads or memory."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def peak_memory(*arguments: object) -> Figures:
    """The peak resident memory of one `scnet` command, on Linux. Call it through `isolated`."""
    import resource

    command = [sys.executable, "-m", "pipeline", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return {"peak_mib": resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10}
