"""Files of each released format still open. Add a folder for a new version; never edit one."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from pycocotools.coco import COCO

import scnet
from scnet.data.shards import Dataset
from scnet.model.card import read_card
from scnet.model.weights import load_network, new_network
from scnet.training.optimiser import Optimiser
from scnet.training.recipe import Recipe
from scnet.training.run import Run
from scnet.training.state import Checkpoint

pytestmark = pytest.mark.parametrize(
    "stored", sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda path: path.name
)


def restored(stored):
    network = new_network(read_card(stored / "model")).to(memory_format=torch.channels_last)
    state = Checkpoint(network, Optimiser(network, Recipe(), torch.float32))
    assert state.restore(stored / "state")
    return state


def test_prepared_data_opens(stored):
    split = Dataset(stored / "prepared").split("train")
    truth = COCO(split.truth)
    assert (len(split), len(split.boxes)) == (len(truth.imgs), len(truth.anns))
    assert split.image(0).shape[1::-1] == tuple(split.sizes[0])


def test_a_run_still_finds_its_checkpoints_folder(stored):
    """A new setting must stay out of the fingerprint while it has its default."""
    run = Run(stored / "prepared", read_card(stored / "model").spec, Recipe(epochs=30))
    assert run.fingerprint == {"v1": "a551a01c3b33dee5"}[stored.name]


def test_a_model_finds_what_it_found(stored):
    image = Dataset(stored / "prepared").split("train").image(0)
    boxes, scores, labels = scnet.load(stored / "model", exact=True)(image, threshold=0.001)
    expected = json.loads((stored / "best-detection.json").read_text())
    assert [*boxes[0], scores[0], labels[0]] == pytest.approx(expected, abs=2e-3)


def test_a_checkpoint_holds_its_runs_end(stored):
    state = restored(stored)
    assert state.state.step == 30
    expected = load_network(stored / "model")[0].state_dict()
    torch.testing.assert_close(state.network.state_dict(), expected)
    torch.testing.assert_close(state.best_weights, dict(expected))


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("prepared/scnet-dataset.json", lambda root: Dataset(root / "prepared")),
        ("model/model.json", lambda root: scnet.load(root / "model")),
        ("state/checkpoint.safetensors", restored),
    ],
)
def test_a_newer_format_is_refused(stored, tmp_path, name, opening):
    root = shutil.copytree(stored, tmp_path / "copy")
    before, key, after = (root / name).read_bytes().partition(b"format_version")
    (root / name).write_bytes(before + key + after.replace(stored.name[1:].encode(), b"9", 1))
    with pytest.raises(scnet.UserError, match="Upgrade scnet"):
        opening(root)
