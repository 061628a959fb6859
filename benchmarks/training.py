"""Accuracy for training time, beside the peer: python -m benchmarks.training"""

from typing import Annotated

import typer

from benchmarks.trained import trained

DATASETS = ("bccd", "chess", "aquarium")
RUNS = (("yolo11n", 5), ("sc-nano", 1), ("sc-nano", 5))  # model, minutes


def main(
    datasets: Annotated[list[str] | None, typer.Argument()] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each case.")] = 3,
) -> None:
    for seed in range(seeds):
        for data in datasets or DATASETS:
            for model, minutes in RUNS:
                trained(model, data, size=256, minutes=minutes, seed=seed)
        if "chess" in (datasets or DATASETS):  # with nothing set but the minutes
            trained("sc-nano", "chess", size=None, minutes=5, seed=seed)


if __name__ == "__main__":
    typer.run(main)
