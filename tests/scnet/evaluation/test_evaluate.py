import json

import numpy as np
import pytest

from scnet.errors import UserError
from scnet.evaluation.coco import score
from scnet.evaluation.evaluate import detect_split, evaluate
from scnet.evaluation.results import write_results
from scnet.inference.detections import Detections


def test_classes_are_matched_by_name(pets, oracle):
    result = evaluate(oracle, pets)
    assert result.metrics["ap"] == result.metrics["f1"] == 1
    assert result.class_ap == {"cat": 1, "dog": 1, "bird": 1}
    assert 0 < result.threshold < 0.7


def test_a_model_of_other_classes_is_refused(pets, oracle):
    oracle.classes = ("car", "bus", "van", "tram")
    with pytest.raises(UserError, match="share no class name"):
        evaluate(oracle, pets)


def test_parts_of_a_split_add_up_to_the_whole(pets, oracle):
    parts = [detect_split(oracle, pets, "val", indices) for indices in ([0], [], np.array([1, 2]))]
    assert np.array_equal(np.concatenate(parts), detect_split(oracle, pets, "val"))


def test_an_image_keeps_its_100_best_boxes(pets, oracle):
    scores = np.random.default_rng(0).permutation(300) / 300
    found = Detections(np.tile([1.0, 2, 5, 9], (300, 1)), scores, np.full(300, 2))
    oracle._detect = lambda number: found
    rows = detect_split(oracle, pets, "val", [0])
    assert rows[:, 5].tolist() == sorted(scores, reverse=True)[:100]
    assert rows[0].tolist() == [300, 1, 2, 4, 7, 299 / 300, 7]


def test_results_score_against_the_source_file(pets, oracle, tmp_path):
    out = tmp_path / "results.json"
    write_results(out, detect_split(oracle, pets, "val"), pets.split("val").truth)
    assert score(pets.path.parent / "source/valid/_annotations.coco.json", out)["ap"] == 1


def test_an_unlabelled_split_has_results_with_the_source_ids_but_no_score(pets, oracle, tmp_path):
    out = tmp_path / "results.json"
    write_results(out, detect_split(oracle, pets, "test"), pets.split("test").truth)
    assert [(d["image_id"], d["category_id"]) for d in json.loads(out.read_text())] == [
        *(("frame-6", 7), ("frame-6", 40)),
        *(("frame-7", 7), ("frame-7", 3)),
    ]
    with pytest.raises(UserError, match="no labelled objects"):
        evaluate(oracle, pets, "test")
