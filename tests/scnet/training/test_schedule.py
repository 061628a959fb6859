from pathlib import Path

import pytest
import torch
from ruamel.yaml import YAML
from torch.optim import lr_scheduler

from scnet.model.spec import MODELS
from scnet.training.recipe import Recipe, configure
from scnet.training.schedule import augmentation, dropblock_size, learning_rate, sample_shape


def preset(name):
    settings = YAML(typ="safe").load(Path(__file__).parents[3] / f"conf/recipe/{name}.yaml")
    return configure(MODELS["sc-59"], Recipe(), settings)[1]


def rates(scheduler, epochs, **options):
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1e-3)
    scheduler = scheduler(optimiser, **options)
    for _ in range(epochs):
        yield optimiser.param_groups[0]["lr"]
        optimiser.step()
        scheduler.step()


def test_the_papers_rate_warms_up_for_5_epochs_then_falls_by_cosine():
    expected = [
        *rates(lr_scheduler.LinearLR, 5, start_factor=1e-5 / 1e-3, total_iters=5),
        *rates(lr_scheduler.CosineAnnealingLR, 296, T_max=295, eta_min=1e-6),
    ]
    recipe = preset("paper")
    found = [learning_rate(recipe, epoch / 300) for epoch in range(301)]
    assert found == pytest.approx(expected, rel=1e-3)


def test_the_baselines_rate_steps_every_30_epochs():
    expected, recipe = rates(lr_scheduler.StepLR, 300, step_size=30, gamma=0.5), preset("baseline")
    assert [learning_rate(recipe, epoch / 300) for epoch in range(300)] == pytest.approx(
        [*expected]
    )


def test_multi_scale_draws_the_papers_ten_sizes():
    recipe = preset("paper")
    drawn = {sample_shape(recipe, 608, step, 0.5) for step in range(200)}
    sides = (320, 352, 384, 416, 448, 480, 512, 544, 576, 608)
    assert drawn == {(side, side / 608) for side in sides}


def test_dropblock_grows_at_epochs_90_120_and_150():
    epochs = (0, 89, 90, 119, 120, 149, 150, 300)
    assert [dropblock_size(epoch / 300) for epoch in epochs] == [1, 1, 3, 3, 5, 5, 7, 7]


def test_augmentation_strengthens_with_the_epochs_and_admix_stops_at_the_end():
    recipe = Recipe(admix=0.8, ramp_epochs=10, settle=0.1)
    moments = [(0, 0), (10, 0.5), (50, 0.89), (55, 0.91)]
    assert [augmentation(recipe, *at).admix for at in moments] == pytest.approx([0.2, 0.8, 0.8, 0])
