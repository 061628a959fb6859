import pytest

from pipeline.cluster.resources import WorkerResources
from pipeline.cluster.storage import Storage
from pipeline.config.search_space import read_space
from pipeline.search.tuner import run_trial
from pipeline.training.job import TrainingJob
from scnet.config.presets import load_preset
from scnet.config.run_config import RunConfig
from scnet.data.demo import write_demo
from scnet.data.prepare import prepare
from scnet.training.run import Run

TINY = {
    "size": 128,
    "model.width": 0.5,
    "batch": 4,
    "epochs": 4,
    "validations": 2,
    "ramp_epochs": 0,
    "flip": True,
}
SPACE = read_space(load_preset("search", "default"), "", RunConfig("sc-nano").then(TINY, ""))


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Runs a trial with these settings, and returns its weights and its outcome."""
    home = tmp_path_factory.mktemp("job")
    write_demo(home / "raw", kind="detection", train=4, val=2, size=128)
    dataset = prepare(home / "raw", home / "prepared").path

    def run(settings, floor=0.0):
        config, storage = SPACE.trial(settings), Storage.at(tmp_path_factory.mktemp("trial"))
        job = TrainingJob.of(Run(dataset, config.spec, config.recipe), "trial", storage, floor)
        run_trial(job, WorkerResources(1, 1, 0), 0, private=True)
        assert (job.folder / "model").is_whole() == (job.outcome()["status"] == "complete")
        return (job.folder / "model/model.safetensors").read(), job.outcome()

    return run


def test_a_trial_below_its_floor_stops_halfway(trial):
    weights, outcome = trial({}, floor=0.99)
    assert (weights, outcome["status"]) == (None, "stopped")
    assert outcome["ap"] == outcome["halfway_ap"] is not None


def test_a_trial_that_overflows_is_recorded_as_failed(trial):
    _, outcome = trial({"lr": 1e39})
    assert outcome["status"] == "failed"
    assert outcome["error"]


@pytest.fixture(scope="module")
def weights_of(trial):
    known = {}

    def weights(settings):
        config = SPACE.trial(settings)
        if (run := (config.spec, config.recipe)) not in known:
            known[run], outcome = trial(settings)
            assert outcome["status"] == "complete", outcome
        return known[run]

    return weights


@pytest.mark.slow
@pytest.mark.parametrize("key", SPACE.choices)
def test_every_searched_value_changes_what_the_trial_learns(weights_of, key):
    context = {"mini_batches": 2} if key == "model.norm" else {}  # or CmBN is BatchNorm
    learnt = {weights_of(context | {key: value}) for value in SPACE.choices[key]}
    assert len(learnt) == len(SPACE.choices[key]) > 1


def test_the_same_settings_learn_the_same(trial):
    first, second = (trial({})[0] for _ in range(2))
    assert first == second is not None
