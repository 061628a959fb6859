"""What starting weights and a longer run give: python -m benchmarks.starts"""

import shutil
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.harness import WORK, Figures, case, isolated
from benchmarks.trained import dataset, scored
from scnet.config.run_config import RunConfig
from scnet.training.run import Run, train

TIMM = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
PRETRAINING = {"size": 128, "minutes": 1.5}
SHORT = {"size": 256, "minutes": 1}
LONG = {"size": 640, "minutes": 60, "model.backbone": TIMM}


def run_of(data: str, settings: Figures, start: Path | None = None) -> Run:
    layers = RunConfig("sc-nano").then(settings, "")
    return Run(dataset(data).path, layers.spec, layers.recipe, start)


def _pretrain(out: Path) -> Figures:
    shutil.rmtree(state := out.with_suffix(".state"), ignore_errors=True)
    return {"top1": train(run_of("imagenette", PRETRAINING), out, state)["top1"]}


def main(
    datasets: Annotated[list[str] | None, typer.Argument()] = None,
    long: Annotated[bool, typer.Option(help="Only the long run on aquarium.")] = False,
) -> None:
    models = WORK / "models"
    if long:
        case("long-aquarium", partial(isolated, scored, run_of("aquarium", LONG), models / "long"))
        return
    case("start-backbone", partial(isolated, _pretrain, models / "backbone"))
    for data in datasets or ("chess", "aquarium"):
        runs = {
            "random": run_of(data, SHORT),
            "imagenette": run_of(data, SHORT, models / "backbone"),
            "timm": run_of(data, SHORT | {"model.backbone": TIMM}),
        }
        for start, run in runs.items():
            name = f"start-{data}-{start}"
            case(name, partial(isolated, scored, run, models / name))


if __name__ == "__main__":
    typer.run(main)
