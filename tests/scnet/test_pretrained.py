import shutil

import pytest
from huggingface_hub import try_to_load_from_cache

import scnet
from scnet.data.prepare import prepare
from scnet.evaluation.evaluate import evaluate
from scnet.model.card import read_card
from scnet.model.inherit import inherit, layer_count
from scnet.model.spec import DINOV2, MODELS
from scnet.model.weights import load_network
from scnet.pretrained import pretrained_folder

NAMES = ["sc-nano", "sc-small", "sc-dino"]


def test_the_weights_are_the_named_models_and_stay_small():
    folders = [*map(pretrained_folder, NAMES)]
    assert [read_card(folder).spec for folder in folders] == [MODELS[name] for name in NAMES]
    assert sum(file.stat().st_size for folder in folders for file in folder.iterdir()) < 15e6


@pytest.fixture(scope="module")
def photographs(datasets, tmp_path_factory):
    out = tmp_path_factory.mktemp("coco") / "prepared"
    return prepare(datasets / "coco_tiny160", out).with_images("val", range(16))


@pytest.mark.parametrize("name", NAMES)
def test_a_name_finds_people_in_photographs(photographs, name):
    if MODELS[name].encoder and not try_to_load_from_cache(f"timm/{DINOV2}", "model.safetensors"):
        pytest.skip("DINOv2 is not on disk")
    detector = scnet.load(name, exact=bool(MODELS[name].encoder))  # whose conversion is slow
    assert evaluate(detector, photographs).class_ap["person"] > 0.05


def test_the_users_own_folder_of_that_name_comes_first(tmp_path, monkeypatch):
    shutil.copytree(pretrained_folder("sc-small"), tmp_path / "sc-nano")
    monkeypatch.chdir(tmp_path)
    assert scnet.load("sc-nano").card.spec == MODELS["sc-small"]


def test_every_layer_of_the_smaller_model_has_a_place_in_the_larger():
    nano, card = load_network(pretrained_folder("sc-nano"))
    assert inherit(scnet.build("sc-small"), card.classes, nano, card.classes) == layer_count(nano)
