from pathlib import Path

import pytest

from pipeline.cluster.storage import Storage
from pipeline.training.job import job_key
from scnet.model.spec import ModelSpec
from scnet.training.recipe import Recipe
from scnet.training.run import Run

DATA = Path(__file__).parents[2] / "stored/v1/prepared"


@pytest.mark.parametrize(
    ("changes", "same"),
    [
        ({"nms": "gaussian", "nms_iou": 0.1, "checkpoint_seconds": 1, "graphs": False}, True),
        ({"lr": 0.5}, False),
    ],
)
def test_a_key_holds_only_what_changes_the_training(tmp_path, changes, same):
    runs = (Run(DATA, ModelSpec(), Recipe(flip=True, **own)) for own in ({}, changes))
    first, second = (job_key(run, Storage.at(tmp_path)) for run in runs)
    assert (first == second) == same
