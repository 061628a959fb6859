import json
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline.budget.pace import Pace
from pipeline.cli.init import init
from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.stages import budget
from pipeline.start import starting_model
from scnet.data.demo import write_demo
from scnet.errors import UserError
from scnet.files import read_json, write_json
from scnet.model.card import read_card
from scnet.pretrained import pretrained_folder

STORED = Path(__file__).parents[2] / "stored/v1"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    init(root := tmp_path_factory.mktemp("budget") / "project", data=STORED / "prepared")
    shutil.copytree(STORED / "prepared", Project(root).dataset)
    write_json(Project(root).backbone / "off.json", {})
    return root


@pytest.fixture
def project_with(made, tmp_path, tiny_vit):
    shutil.copytree(made, tmp_path, symlinks=True, dirs_exist_ok=True)

    def change(changes):
        params = YAML().load(made / "params.yaml")
        for key, value in ({"accurate.encoder": tiny_vit} | changes).items():
            section, _, last = key.partition(".")
            (params[section] if last else params)[last or section] = value
        YAML().dump(params, tmp_path / "params.yaml")
        return Project(tmp_path)

    return change


def planned(project):
    budget.run(project)
    return make_plan(project, starting_model(project))


def test_init_gives_twenty_minutes_and_names_the_download(tmp_path, capsys):
    init(tmp_path, data=STORED / "prepared")
    params, said = Project(tmp_path).params, "".join(capsys.readouterr())
    assert (params.minutes, params.own_lengths()) == (20, [])
    assert params.accurate.encoder in said and "downloaded" in said


def test_the_plan_spans_the_frontier_and_is_the_same_when_made_again(project_with, capsys):
    plan = planned(project_with({"minutes": 60}))
    assert plan.start == pretrained_folder("sc-nano") and plan.accurate.spec.encoder
    assert plan.train.recipe.multi_scale and len(plan.allocation.sizes) >= 3
    assert not plan.finalists.recipe.multi_scale and not plan.search.base.recipe.multi_scale
    assert plan.params.search.minutes > plan.search.base.recipe.minutes > 0
    said = "".join(capsys.readouterr())
    assert "The plan for 60 minutes" in said and "sc-dino at" in said and "Your" not in said

    own = {"minutes": 60, "search.trials": 3, "finalists.epochs": 2, "train.flip": False}
    again = planned(project_with(own))
    assert again.allocation == plan.allocation
    assert (again.params.search.trials, again.params.search.minutes) == (3, None)
    assert (again.finalists.recipe.epochs, again.finalists.recipe.minutes) == (2, None)
    assert again.accurate.recipe.flip is False
    assert "Your search.trials and finalists.epochs" in "".join(capsys.readouterr())


def test_without_its_encoder_the_accurate_models_time_goes_to_the_others(project_with, tmp_path):
    (tmp_path / "vit").mkdir()
    write_json(tmp_path / "vit/config.json", {"architecture": "test_vit"})  # and no weights
    whole = planned(project_with({"minutes": 60}))
    plan = planned(project_with({"minutes": 60, "accurate.encoder": str(tmp_path / "vit")}))
    assert plan.accurate is None and "could not be downloaded" in plan.allocation.notes[0]
    assert plan.train.recipe.minutes > 2 * whole.train.recipe.minutes


@pytest.mark.parametrize(("limit", "searches"), [(1e4, False), (1e-3, True)])
def test_the_search_runs_only_if_no_named_model_fits_the_latency(project_with, limit, searches):
    changes = {"latency_budget_ms": limit, "release.format": "torch", "release.int8": False}
    plan = planned(project_with(changes | {"model.name": "sc-nano", "minutes": 60}))
    assert (plan.params.search.minutes > 0, plan.train.recipe.size == 64) == (searches, searches)
    assert plan.accurate is None and plan.train.recipe.minutes > (40 if searches else 50)


def test_the_last_training_takes_up_a_delay_and_keeps_its_length_on_a_rerun(project_with):
    allocation = planned(project := project_with({"minutes": 60})).allocation
    seconds = allocation.seconds
    on_time = sum(seconds[part] for part in ("before", "train", "search", "finalists"))
    write_json(project.ledger / "train.json", on_time + 0.2 * seconds["accurate"])
    assert Pace(project, allocation, "run").factor("accurate") == pytest.approx(0.8, abs=0.02)
    write_json(project.ledger / "train.json", 0)
    assert Pace(project, allocation, "run").factor("accurate") == pytest.approx(0.8, abs=0.02)
    assert Pace(project, allocation, "another run").factor("accurate") == 1.25


def test_training_starts_from_any_model_with_its_network_and_size(project_with, tmp_path):
    shutil.copytree(STORED / "model", tmp_path / "last week")
    plan, card = planned(project_with({"train.from": "last week"})), read_card(STORED / "model")
    assert plan.start == tmp_path / "last week"
    assert (plan.train.spec, plan.train.recipe.size) == (card.spec, card.size)
    with pytest.raises(UserError, match=r"train\.from must be"):
        budget.run(project_with({"train.from": "pretrainde"}))


def test_a_project_without_the_stage_gets_it_from_init(tmp_path):
    init(tmp_path)
    params = tmp_path / "params.yaml"
    params.write_text(params.read_text().replace("\nminutes: null", "\nminutes: 5"))
    with pytest.raises(UserError, match=r"`scnet init \.` adds it"):
        make_plan(Project(tmp_path))
    init(tmp_path)
    assert make_plan(Project(tmp_path)).allocation


@pytest.mark.slow
def test_a_budget_releases_the_accurate_model(new_shell, shrink, tiny_vit):
    shell = new_shell()
    write_demo(shell.folder / "cells", kind="detection", train=16, val=8, size=64)
    shell.run("scnet init project --data cells --minutes 60")
    shell.folder /= "project"
    project = Project(shell.folder)
    changes = {"train.size": 96, "train.epochs": 20, "search.trials": 0, "release.format": "torch"}
    changes |= {"release.int8": False, "accurate.encoder": tiny_vit, "accurate.size": 64}
    shrink(shell.folder, changes | {"accurate.epochs": 20})
    assert "The plan for 60 minutes" in shell.run("dvc repro")
    record = json.dumps(read_json(project.released / "release.json"))
    assert all(f'"{name}"' in record for name in ("sc-nano", "sc-nano-64px", "sc-dino"))
