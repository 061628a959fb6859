"""No model is scored as held out on images that it or an ancestor trained on."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import scnet
from pipeline.cli import app
from scnet.data.held_out import TRAINED_ON, held_out, trained_on
from scnet.data.prepare import prepare
from scnet.errors import UserError
from scnet.evaluation.evaluate import evaluate, summarise
from scnet.inference.export import export
from scnet.model.spec import MODELS
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train

TINY = replace(MODELS["sc-nano"], width=0.25)
SHORT = Recipe(size=64, epochs=1, batch=8, validations=1, flip=True)


def recut(shapes, root, **splits):
    """A dataset of the images in `shapes`, each chosen as (split, index), under new names."""
    for name, chosen in splits.items():
        (root / "source" / name).mkdir(parents=True)
        for number, (split, index) in enumerate(chosen):
            images, path = shapes.split(split), root / "source" / name / f"{number:02d}.jpg"
            path.write_bytes(images.data(index))
            boxes, labels, _ = images.objects(index)
            rows = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / 96
            np.savetxt(path.with_suffix(".txt"), np.column_stack([labels, rows]))
    (root / "source/classes.txt").write_text("\n".join(shapes.classes))
    return prepare(root / "source", root / "prepared")


def some(split, *span):
    return [(split, index) for index in range(*span)]


@pytest.fixture(scope="module")
def parent(shapes, tmp_path_factory):
    root = tmp_path_factory.mktemp("parent")
    train(Run(shapes.path, TINY, SHORT), root / "model", root / "state")
    return root / "model"


@pytest.fixture(scope="module")
def mixed(shapes, tmp_path_factory):
    """Three of its seven validation images are the parent's training images."""
    val = some("train", 2) + some("val", 8, 12) + some("train", 2, 3)
    return recut(shapes, tmp_path_factory.mktemp("mixed"), train=some("val", 8), val=val)


def test_the_rest_of_a_split_is_like_a_split_of_its_own(shapes, parent, mixed, tmp_path):
    rest = held_out(mixed, "val", parent)
    left = pickle.loads(pickle.dumps(rest.split("val")))
    clean = recut(shapes, tmp_path, val=some("val", 8, 12)).split("val")
    for column in ("identities", "sizes", "boxes", "labels", "box_starts"):
        assert getattr(left, column).tolist() == getattr(clean, column).tolist()
    assert (left.file_name(0), left.data(0)) == ("val/02.jpg", clean.data(0))
    ids = np.repeat(left.image_ids, np.diff(left.box_starts))
    corners, sides = left.boxes[:, :2], left.boxes[:, 2:] - left.boxes[:, :2]
    perfect = np.column_stack([ids, corners, sides, np.ones(len(ids)), left.labels])
    assert summarise(rest, "val", perfect).metrics["ap"] == 1
    assert summarise(mixed, "val", perfect).metrics["ap"] < 1


def test_fine_tuning_leaves_out_the_parents_images_and_hands_on_its_record(
    shapes, parent, mixed, tmp_path
):
    said, child = [], tmp_path / "child"
    train(Run(mixed.path, TINY, SHORT, parent), child, tmp_path / "state", notify=said.append)
    assert "has trained on 3 of the 7 images" in said[0]
    both = {*shapes.split("train").identities, *mixed.split("train").identities}
    export(child, tmp_path / "onnx", format="onnx")
    assert set(trained_on(child)) == set(trained_on(tmp_path / "onnx")) == both
    only_seen = recut(shapes, tmp_path, train=some("val", 8, 12), val=some("train", 5, 8))
    with pytest.raises(UserError, match="leaves nothing to score"):
        evaluate(scnet.load(tmp_path / "onnx"), only_seen)
    with pytest.raises(UserError, match="leaves nothing to score"):
        train(Run(only_seen.path, TINY, SHORT, child), tmp_path / "next", tmp_path / "state2")


def test_the_command_says_what_it_leaves_out_and_scores_train_on_request(
    shapes, parent, mixed, tmp_path
):
    def run(dataset, *options):
        result = CliRunner().invoke(app, ["evaluate", *map(str, (parent, dataset.path, *options))])
        assert result.exit_code == 0, result.output
        return result.output

    assert "3 of the 7 images" in run(mixed, "--results", tmp_path / "results.json")
    assert len({r["image_id"] for r in json.loads((tmp_path / "results.json").read_text())}) == 7
    assert "trained on" not in run(shapes, "--split", "train") + run(shapes)


def test_class_folders_leave_them_out_too(class_folders, tmp_path):
    whole = class_folders.split("val")
    np.save(tmp_path / TRAINED_ON, whole.identities[:5])
    left = held_out(class_folders, "val", tmp_path).split("val")
    assert left.labels.tolist() == whole.labels[5:].tolist()
