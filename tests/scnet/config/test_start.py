import shutil
from dataclasses import replace

import pytest

from scnet.config.run_config import RunConfig
from scnet.config.start import pretrained_start, starting_from
from scnet.model.card import read_card, write_card
from scnet.pretrained import pretrained_folder


@pytest.mark.parametrize(
    ("model", "recipe", "changes", "expected"),
    [
        ("sc-nano", "fast", {"model.width": 0.5}, "sc-nano"),
        ("sc-medium", "fast", {}, "sc-small"),
        ("sc-nano", "paper", {}, None),
        ("sc-nano", "baseline", {}, None),
        ("sc-59", "fast", {}, None),
        ("sc-nano", "fast", {"model.backbone": "resnet18"}, None),
    ],
)
def test_pretrained_weights_are_the_start_where_they_suit(model, recipe, changes, expected):
    start = pretrained_start(RunConfig.of(model, recipe).then(changes, ""))
    assert (start and start.name) == expected


def fine_tuning(parent, **settings):
    return starting_from(RunConfig("sc-nano").then(settings, ""), parent).recipe


def test_fine_tuning_has_its_own_defaults_and_the_users_settings_win():
    nano = pretrained_folder("sc-nano")
    short, long = fine_tuning(nano, minutes=1), fine_tuning(nano, minutes=60)
    assert short.lr < long.lr < RunConfig("sc-nano").recipe.lr
    assert short.object_size < long.object_size
    assert (short.size, short.flip, short.stretch) == (None, None, 0)
    assert fine_tuning(nano, lr=0.02).lr == 0.02


def test_a_model_that_was_not_mirrored_is_not_mirrored_in_fine_tuning(tmp_path):
    parent = shutil.copytree(pretrained_folder("sc-nano"), tmp_path / "sc-nano")
    write_card(parent, replace(read_card(parent), mirrored=False, size=352))
    assert (fine_tuning(parent).flip, fine_tuning(parent).size) == (False, 352)
    assert fine_tuning(parent, flip=True).flip
