import copy
import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from scnet.errors import UserError
from scnet.evaluation.coco import METRICS, match, read_truth, score
from scnet.evaluation.evaluate import describe

CATEGORIES = [3, 10, 11, 90]  # the last has no objects


def scene(seed):
    """Ground truth with crowds, and noisy detections of it whose scores often tie."""
    rng = np.random.default_rng(seed)
    images = [int(i) for i in rng.permutation(200)[:25] + 1]
    notes, found = [], []
    for image in images[:-2]:
        for _ in range(rng.integers(0, 7)):
            box = np.r_[rng.uniform(0, 200, 2), rng.uniform(4, 160, 2)]
            category = int(rng.choice(CATEGORIES[:3]))
            note = {"image_id": image, "category_id": category, "bbox": box.tolist()}
            area, crowd = box[2] * box[3] * 0.7, int(rng.random() < 0.1)
            notes.append(note | {"id": len(notes) + 1, "area": area, "iscrowd": crowd})
            for _ in range(rng.integers(0, 4)):
                label = category if rng.random() < 0.8 else int(rng.choice(CATEGORIES))
                moved = (box + rng.normal(0, 0.08, 4) * box[[2, 3, 2, 3]]).tolist()
                confidence = round(rng.uniform(0.05, 1), 1 + seed % 3)
                found.append(note | {"category_id": label, "bbox": moved, "score": confidence})
    truth = {
        "info": {},
        "images": [{"id": image} for image in images],
        "annotations": notes,
        "categories": [{"id": c, "name": f"class {c}"} for c in CATEGORIES],
    }
    return truth, found


def reference(truth, found, limit=100):
    coco = COCO()
    coco.dataset = copy.deepcopy(truth)
    coco.createIndex()
    matcher = COCOeval(coco, coco.loadRes(copy.deepcopy(found)), "bbox")
    matcher.params.maxDets = [1, 10, limit]
    matcher.evaluate()
    matcher.accumulate()
    matcher.summarize()
    return matcher


def perfect(truth):
    return [note | {"score": 0.9} for note in truth["annotations"]]


@pytest.mark.parametrize("seed", range(6))
def test_equals_pycocotools(seed):
    truth, found = scene(seed)
    expected = dict(zip(METRICS, reference(truth, found).stats, strict=True))
    rows = np.array([[d["image_id"], *d["bbox"], d["score"], d["category_id"]] for d in found])
    assert score(truth, found) == pytest.approx(expected, abs=1e-12)
    assert score(truth, rows) == score(truth, found)


@pytest.mark.parametrize("seed", range(3))
def test_class_ap_and_threshold_follow_from_pycocotools_matches(seed):
    truth, found = scene(seed)
    matcher = reference(truth, found)
    result = describe(match(read_truth(truth), found))

    precision = matcher.eval["precision"][..., 0, -1]
    expected = {f"class {c}": precision[..., k].mean() for k, c in enumerate(CATEGORIES[:3])}
    assert result.class_ap == pytest.approx(expected)
    assert result.curves["class 10"] == pytest.approx(precision[0, :, 1])

    cells = [e for e in matcher.evalImgs if e and e["aRng"] == matcher.params.areaRng[0]]
    objects = sum(int((e["gtIgnore"] == 0).sum()) for e in cells)
    verdicts = [
        (confidence, matched > 0)
        for e in cells
        for confidence, matched, ignored in zip(
            e["dtScores"], e["dtMatches"][0], e["dtIgnore"][0], strict=True
        )
        if not ignored
    ]

    def f1(threshold):
        kept = [right for confidence, right in verdicts if confidence >= threshold]
        return 2 * sum(kept) / (len(kept) + objects)

    best = max(f1(confidence) for confidence, _ in verdicts)
    assert f1(result.threshold) == pytest.approx(best)
    assert result.metrics["f1"] == pytest.approx(best)


@pytest.mark.parametrize("objects", [100, 101, 260])
def test_a_crowded_image_scores_as_in_pycocotools_with_the_same_limit(objects):
    rng = np.random.default_rng(objects)
    notes = [
        {"id": i + 1, "image_id": 1, "category_id": 1, "bbox": [20 * i, 0, 10, 10]}
        | {"area": 100, "iscrowd": int(i == objects)}
        for i in range(objects + 1)
    ]
    found = [
        note | {"bbox": (note["bbox"] + rng.normal(0, 1, 4)).tolist(), "score": rng.random()}
        for note in notes * 2
    ]
    truth = {"info": {}, "images": [{"id": 1}], "annotations": notes, "categories": [{"id": 1}]}
    metrics, usual = score(truth, found), reference(truth, found)
    if objects == 100:
        assert metrics == pytest.approx(dict(zip(METRICS, usual.stats, strict=True)))
        return
    raised = reference(truth, found, limit=3 * objects).eval
    assert metrics["ap"] == pytest.approx(raised["precision"][:, :, 0, 0, -1].mean())
    assert metrics["ar"] == pytest.approx(raised["recall"][:, 0, 0, -1].mean())
    assert metrics["ar100"] == pytest.approx(usual.stats[8])


def test_published_figures_of_the_coco_api(datasets):
    folder = datasets / "cocoapi_results"
    metrics = score(
        folder / "instances_val2014_100.json",
        folder / "instances_val2014_fakebbox100_results.json",
    )
    published = [0.505, 0.697, 0.573, 0.586, 0.519, 0.501]
    assert [round(metrics[name], 3) for name in METRICS[:6]] == published


@pytest.mark.parametrize(
    "change",
    [
        lambda note: note | {"id": note["id"] - 1},
        lambda note: note | {"id": 0},
        lambda note: note | {"id": f"note-{note['id']}", "image_id": str(note["image_id"])},
        lambda note: note | {"bbox": [str(v) for v in note["bbox"]], "iscrowd": "0", "area": "9"},
        lambda note: {key: note[key] for key in ("image_id", "category_id", "bbox")},
    ],
    ids=["id from 0", "repeated id", "string ids", "numbers as strings", "bare"],
)
def test_perfect_predictions_score_exactly_one(change):
    truth, _ = scene(0)
    del truth["info"]
    truth["annotations"] = [change(note) for note in truth["annotations"]]
    metrics = score(truth, perfect(truth))
    assert (metrics["ap"], metrics["ap50"], metrics["ap75"]) == (1, 1, 1)


def test_image_ids_may_be_names():
    truth, found = scene(1)
    expected = score(truth, found)
    for record in truth["annotations"] + found:
        record["image_id"] = f"frame_{record['image_id']}"
    truth["images"] = [{"id": f"frame_{image['id']}"} for image in truth["images"]]
    assert score(truth, found) == expected


@pytest.mark.parametrize("nothing", [[], np.empty((0, 7))])
def test_no_detections_score_zero(nothing):
    result = describe(match(read_truth(scene(0)[0]), nothing))
    assert result.metrics["ap"] == result.metrics["ar100"] == result.metrics["f1"] == 0
    assert 0 < result.threshold < 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"image_id": 999}, "image id 999 is not among"),
        ({"category_id": 0}, "category id 0 is not among"),
        ({"bbox": [1, 2, 3]}, '"bbox" must be 4 finite'),
        ({"score": float("nan")}, '"score" must be a finite'),
    ],
)
def test_bad_detections_are_refused_by_file_name(tmp_path, change, message):
    truth, found = scene(0)
    (tmp_path / "found.json").write_text(json.dumps([*found, found[0] | change]))
    with pytest.raises(UserError, match=f"found.json.*{message}"):
        score(truth, tmp_path / "found.json")


def test_bad_ground_truth_is_refused():
    truth, found = scene(0)
    with pytest.raises(UserError, match="is used 2 times"):
        score(truth | {"images": truth["images"] * 2}, found)
    with pytest.raises(UserError, match="no objects"):
        score(truth | {"annotations": []}, found)
    with pytest.raises(UserError, match="not COCO ground truth"):
        score({"images": []}, found)
    with pytest.raises(UserError, match="not a COCO results file"):
        score(truth, truth)
