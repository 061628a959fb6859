import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pipeline.project.datasets import read_sources
from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.project.scaffold import create_project
from pipeline.search.sampler import propose
from pipeline.search.trials import Trial
from pipeline.stages import finalists, prepare
from scnet.errors import UserError
from scnet.files import write_json
from scnet.model.spec import named


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    create_project(root := tmp_path_factory.mktemp("demo"), "demo", None, None)
    return root


@pytest.fixture
def plan_with(demo, tmp_path):
    shutil.copytree(demo, tmp_path, symlinks=True, dirs_exist_ok=True)

    def plan(changes):
        params = YAML().load(tmp_path / "params.yaml")
        for key, value in changes.items():
            section, _, last = key.partition(".")
            (params[section] if last else params)[last or section] = value
        YAML().dump(params, tmp_path / "params.yaml")
        read_sources(Project(tmp_path))
        return make_plan(Project(tmp_path))

    return plan


def test_each_stage_gets_the_recipe_then_the_model_then_its_own_keys(plan_with):
    plan = plan_with(
        {"train.recipe": "paper", "model.activation": "relu", "train.lr": 0.5, "finalists.lr": 0.75}
    )
    assert (plan.train.spec.norm, plan.train.spec.activation) == ("cmbn", "relu")
    assert plan.pretrain.spec == plan.train.spec == plan.finalists.spec
    rates = [config.recipe.lr for config in (plan.pretrain, plan.train, plan.finalists)]
    assert rates == [1e-3, 0.5, 0.75]


def test_a_trial_has_half_the_rate_of_its_finalist_unless_its_own_is_set(plan_with):
    plan = plan_with({"train.lr": 0.5})
    assert [plan.search.trial(own).recipe.lr for own in ({}, {"lr": 1.0})] == [0.25, 0.5]
    assert plan.finalists.recipe.lr == 0.5
    assert plan_with({"search.trial": {"lr": 0.125}}).search.trial({}).recipe.lr == 0.125


def test_no_trial_changes_what_the_user_has_set(plan_with, tmp_path):
    def varied(changes):
        space, trials = plan_with(changes).search, []
        while len(trials) < 10:
            settings, ap = propose(space, trials), len(trials) / 100
            trials.append(Trial("", settings, space.values(settings), "complete", ap, latency_ms=1))
        return {key for trial in trials for key in trial.settings}

    held = {"flip", "admix", "model.width", "model.blocks.4"}
    preset = YAML().load(tmp_path / "conf/search/default.yaml")
    preset["guesses"] += [{"flip": False, "admix": 0}, {"model": "sc-small"}]
    YAML().dump(preset, tmp_path / "conf/search/default.yaml")
    assert varied({"train.recipe": "fast"}) >= held
    blocks = [list(block) for block in named("sc-nano").blocks]
    own = {"train.flip": True, "search.trial": {"admix": 0.25}, "model.width": 1.0}
    rest = varied(own | {"model.blocks": blocks})
    assert rest >= {"size", "model"} and not rest & held


def test_a_setting_of_the_finalists_wins_over_a_searched_one(plan_with, tmp_path):
    plan, project = plan_with({"finalists.lr": 0.75, "finalists.flip": False}), Project(tmp_path)
    stored = Path(__file__).parents[2] / "stored/v1"
    shutil.copytree(stored / "prepared", project.dataset)
    shutil.copytree(stored / "model", project.search / "models/trial-01")
    write_json(project.search / "study.json", {"run_id": "1"})
    trial = Trial("trial-01", {"lr": 0.5, "flip": True, "size": 96})
    recipe = finalists._continuation(project, plan.finalists, trial)[1].recipe
    assert (recipe.lr, recipe.flip, recipe.size) == (0.75, False, 96)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "no settings"), ("# name: a\n", "no settings"), ("name: a\n", "no data.source")],
)
def test_lost_settings_do_not_fall_back_on_the_demo(plan_with, tmp_path, text, message):
    (tmp_path / "params.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        prepare.run(Project(tmp_path))
    assert not (tmp_path / "outputs").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"latency_budget": 5}, "Did you mean 'latency_budget_ms'"),
        ({"latency_budget_ms": 0}, "above 0"),
        ({"name": "a/b"}, "name may hold"),
        ({"data.source": "nowhere"}, "data.source.*does not exist"),
        ({"data.source": "params.yaml"}, "folder or archive"),
        ({"data.source": "conf/data/none.yaml"}, "names no images"),
        ({"pretrain.source": "nowhere"}, "pretrain.source.*does not exist"),
        ({"pretrain.source": "conf/data/imagenet.yaml"}, "no `watch` stage"),
        ({"pretrain.size": 100}, "pretrain: size must be a multiple of 32"),
        ({"model.name": "sc-nanno"}, "Did you mean 'sc-nano'"),
        ({"model.neck_block": [3, 2, 2]}, "needs 3 depths"),
        ({"train.recipe": "papr"}, "Did you mean 'paper'"),
        ({"train.flipp": False}, "Did you mean 'flip'"),
        ({"train.epochs": 3}, "epochs or minutes"),
        ({"train.model": {"width": 2}}, "`model` section"),
        ({"search.preset": "tabel1"}, "Did you mean 'table1'"),
        ({"search.trials": -1}, "at least 0"),
        ({"search.trials": None}, "needs a budget"),
        ({"search.seeds": 2}, "tables only"),
        ({"search.trial": {"minuts": 1}}, "search.trial.*Did you mean 'minutes'"),
        ({"finalists.lr": "high"}, "finalists: lr must be a number"),
        ({"finalists.size": 64}, "the search chooses"),
        ({"release.format": "tflite"}, "release.format must be"),
        ({"release.format": "torch", "release.int8": True}, "int8 needs"),
        ({"cluster.workers": 0}, "at least 1"),
    ],
)
def test_a_bad_setting_of_any_stage_is_refused(plan_with, changes, message):
    with pytest.raises(UserError, match=message):
        plan_with(changes)


def test_the_coco_preset_is_the_papers_run(tmp_path):
    create_project(tmp_path, "coco", None, None)
    plan = make_plan(Project(tmp_path))
    train, pretrain = plan.train.recipe, plan.pretrain.recipe
    assert plan.train.spec == plan.pretrain.spec == named("sc-59")
    assert (train.size, train.epochs, train.minutes, train.batch) == (608, 300, None, 24)
    assert (train.optimiser, train.targets) == ("adam", "paper")
    assert (pretrain.size, pretrain.epochs, pretrain.minutes) == (608, 50, None)
    sources = read_sources(Project(tmp_path))
    assert sources["data"].download == "coco"
    assert sources["pretrain"].path.name == "imagenet"
