"""Each test goes on from a copy of a project whose champion is the teacher, as version 2."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

import scnet
from pipeline.project.folder import Project
from pipeline.release import candidates
from pipeline.release.registry import fetch
from pipeline.tracking.tracker import connect
from scnet.data.held_out import TRAINED_ON, training_images
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import evaluate
from scnet.files import read_json
from scnet.model.card import WEIGHTS, read_card


@pytest.fixture
def project(released, copy_of):
    return copy_of(released)


@pytest.fixture
def last_line(capsys):
    return lambda: capsys.readouterr().err.splitlines()[-1]


def score(project, model, dataset):
    folders = project.materials / model, project.materials / dataset
    return evaluate(scnet.load(folders[0], exact=True), Dataset(folders[1])).metrics["ap"]


def count_versions(project):
    return len(connect(project.root).search_model_versions())


def test_a_worse_model_on_new_data_does_not_replace_the_champion(project, last_line):
    project.use("more images")
    (point,) = project.run(["quick"])
    assert (project.champion.version, point["aliases"]) == (2, ["fastest", "most-accurate"])
    old, new = (score(project, model, "more images") for model in ("teacher", "quick"))
    verdict = last_line()
    assert verdict == (
        f"@champion stays on models:/pets/2, with AP {old:.3f} on this validation data. The best "
        f"new model, quick, scores {new:.3f} on the same data and loses by {old - new:.3f}."
    )
    assert verdict in (project.root / "reports/index.html").read_text("utf-8")


def test_the_champion_s_old_score_counts_for_nothing(project, last_line):
    client = connect(project.root)
    client.set_registered_model_alias("pets", "champion", "1")
    client.set_model_version_tag("pets", "1", "ap", "0.99")
    project.use("more images")
    project.run(["teacher"])
    assert (project.champion.version, project.champion.tags["name"]) == (3, "teacher")
    old, new = (score(project, model, "more images") for model in ("quick", "teacher"))
    assert f"models:/pets/1, scores {old:.3f} on the same data and loses by {new - old:.3f}" in (
        last_line()
    )


def test_a_winning_champion_takes_the_format_asked_for_once(project, last_line):
    for said in ("It has the weights of models:/pets/2", "stays on models:/pets/4"):
        project.run(["quick"], format="torch")
        assert said in last_line()
        assert count_versions(project) == 4
    folder = fetch(connect(project.root), project.champion)
    assert read_card(folder).runtime == "torch"
    assert (folder / WEIGHTS).read_bytes() == (project.materials / "teacher" / WEIGHTS).read_bytes()


def test_if_no_model_qualifies_the_run_ends_with_what_the_alias_holds(project, capsys, last_line):
    project.use("other classes")
    project.run(["renamed"], budget=1e-6)
    *earlier, verdict = capsys.readouterr().err.splitlines()
    assert "No model fits the budget of 1e-06 ms. The nearest is renamed" in earlier[-3]
    assert "came nearer with trial-05" in earlier[-3]
    assert verdict.startswith("No model qualifies as @champion. The alias still holds")
    assert "models:/pets/2 (onnx, for the classes <script>" in verdict
    assert verdict.endswith("it has none of this data's classes.")
    assert project.champion.version == 2
    assert not read_json(project.root / "reports/metrics.json")["within_budget"]

    project.run(["renamed"])
    assert (project.champion.tags["name"], count_versions(project)) == ("renamed", 3)
    assert "models:/pets/2, cannot compete" in last_line()


def test_the_champion_is_not_judged_on_images_that_it_trained_on(project, last_line, tmp_path):
    source, dataset = tmp_path / "source", Project(project.root).dataset
    shutil.copytree(project.materials / "sources/dataset", source)
    (source / "week2").mkdir()
    (source / "train").rename(source / "week2/valid")
    (source / "test").rename(source / "train")
    assert len(prepare(source, dataset).split("val")) == 8
    ap = score(project, "teacher", "dataset")
    record = fetch(connect(project.root), project.champion, trained=True) / TRAINED_ON
    np.save(record, training_images([Dataset(project.materials / "dataset")], None))
    project.run(["quick"], format="torch")
    verdict = last_line()
    assert f"with AP {ap:.3f} on the 4 of 8 validation images that none" in verdict
    assert f"quick, scores {score(project, 'quick', 'dataset'):.3f} on the same data" in verdict

    shutil.rmtree(source / "valid")
    prepare(source, dataset)
    project.run(["quick"])
    assert project.champion.tags["name"] == "quick"
    assert "cannot compete: it has trained on the validation images" in last_line()


def test_a_class_that_the_champion_lacks_counts_against_it(project, last_line):
    project.use("a new class")
    project.run(["quick"])
    verdict, ap = last_line(), score(project, "teacher", "a new class")
    assert ap < score(project, "teacher", "dataset")
    assert f"with AP {ap:.3f}" in verdict and "not trained on the classes a," in verdict


def test_the_budget_decides_who_competes_and_noise_does_not(project, last_line, monkeypatch):
    time_models, timings = candidates.time_models, []

    def run(budget, teacher_ms):
        """With one real timing, which is then set to known values."""

        def timed(folders, *arguments):
            timings.extend([] if timings else time_models(folders[:1], *arguments))
            sizes = [read_card(folder).size for folder in folders]
            return [replace(timings[0], paced_ms=1 if s == 64 else teacher_ms) for s in sizes]

        monkeypatch.setattr(candidates, "time_models", timed)
        project.run(["quick"], budget)
        return project.champion.tags["name"]

    assert run(1000, 899) == "teacher"
    assert run(1000, 1001) == "teacher"
    assert "met the budget before, but today it takes 1001.00 ms, over the" in last_line()
    assert run(1100, 1001) == "quick"
    assert "but it takes 1001.00 ms, within 10% of the budget of 1100 ms" in last_line()
    assert run(2000, 1001) == "teacher"  # an earlier version of this data comes back
    assert run(0.5, 1001) == "teacher"
    assert last_line().endswith("though it takes 1001.00 ms, over the budget of 0.5 ms.")
    assert count_versions(project) == 2


def test_a_champion_whose_files_are_gone_is_replaced(project, last_line):
    shutil.rmtree(fetch(connect(project.root), project.champion))
    project.run(["quick"])
    assert project.champion.version == 1
    assert "its files are gone" in last_line()
