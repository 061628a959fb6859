import shutil

import pytest
from ruamel.yaml import YAML

from pipeline.project.datasets import read_sources
from pipeline.project.folder import Project
from pipeline.project.plan import make_plan
from pipeline.project.scaffold import create_project
from scnet.errors import UserError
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
    assert plan.search.choices["lr"] == [0.5, 0.25, 1.0]
    assert [plan.search.trial(own).recipe.lr for own in ({}, {"lr": 1.0})] == [0.25, 0.5]
    assert plan.finalists.recipe.lr == 0.5
    assert plan_with({"search.trial": {"lr": 0.125}}).search.trial({}).recipe.lr == 0.125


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
