"""The oracle is pycocotools, on files in which the resampled images are really repeated."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats

from scnet.evaluation.bootstrap import interval, resample
from scnet.evaluation.coco import match, read_truth

CLASSES = ["common", "rare", "absent"]


def scene(images, seed=0):
    """Objects with crowds among them, and boxes for them. Some images are harder than others."""
    rng, notes, found = np.random.default_rng(seed), [], []
    for image in range(images):
        error = rng.uniform(0.02, 0.15)
        for _ in range(rng.integers(0, 5)):
            box = np.r_[rng.uniform(0, 200, 2), rng.uniform(20, 90, 2)]
            note = {"image_id": image, "category_id": int(rng.random() < 0.1), "bbox": [*box]}
            notes.append(note | {"area": box[2] * box[3], "iscrowd": int(rng.random() < 0.1)})
            for _ in range(rng.integers(0, 4)):
                label = note["category_id"] if rng.random() < 0.8 else int(rng.integers(3))
                moved = box + rng.normal(0, error, 4) * box[[2, 3, 2, 3]]
                found.append(note | {"category_id": label, "bbox": [*moved], "score": rng.random()})
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    listed = [{"id": image} for image in range(images)]
    return {"images": listed, "annotations": notes, "categories": categories}, found


def oracle(truth, found, counts, area=0):
    drawn = np.arange(len(counts)).repeat(counts)

    def copies(records):
        rows = [
            record | {"image_id": place}
            for place, image in enumerate(drawn)
            for record in records
            if record["image_id"] == image
        ]
        return [row | {"id": number} for number, row in enumerate(rows, 1)]

    coco, images = COCO(), [{"id": place} for place in range(len(drawn))]
    coco.dataset = truth | {"info": {}, "images": images}
    coco.dataset["annotations"] = copies(truth["annotations"])
    coco.createIndex()
    matcher = COCOeval(coco, coco.loadRes(copies(found)), "bbox")
    matcher.evaluate()
    matcher.accumulate()
    matcher.summarize()
    by_class = matcher.eval["precision"][..., area, -1].mean(axis=(0, 1))
    return [*matcher.stats[:3], *np.where(by_class < 0, np.nan, by_class)[:2]]


def test_each_resample_scores_as_pycocotools_does_on_its_images(monkeypatch):
    monkeypatch.setattr("scnet.evaluation.bootstrap._MOST_CELLS", 200)  # in several pieces
    truth, found = scene(20)
    rare = [note["image_id"] for note in truth["annotations"] if note["category_id"] == 1]
    counts = np.random.default_rng(1).multinomial(20, [1 / 20] * 20, 8)
    counts[0, rare] = 0
    result = resample(match(read_truth(truth), found), counts)
    assert list(result.class_ap) == ["common", "rare"]
    ours = np.column_stack([*result.metrics.values(), *result.class_ap.values()])
    expected = [oracle(truth, found, row) for row in (np.ones(20, int), *counts)]
    np.testing.assert_allclose(ours, expected, atol=1e-6)
    assert np.isnan(ours[1, -1]) and np.isfinite(interval(ours[:, -1])).all()


def test_objects_of_one_size():
    (truth, found), counts = scene(20), np.random.default_rng(1).integers(0, 3, (1, 20))
    result = resample(match(read_truth(truth), found), counts, area="medium")
    expected = oracle(truth, found, counts[0], area=2)[3]
    assert result.class_ap["common"][1] == pytest.approx(expected, abs=1e-6)
    assert expected != pytest.approx(oracle(truth, found, counts[0])[3], abs=1e-3)


def test_an_interval_equals_scipy_s():
    sample = np.random.default_rng(0).beta(1, 4, 30)
    expected = stats.bootstrap([sample], np.mean, n_resamples=500, method="basic", rng=0)
    found = interval(np.r_[sample.mean(), expected.bootstrap_distribution])
    assert found == pytest.approx(tuple(expected.confidence_interval))


def test_intervals_hold_the_ap_of_the_whole_population_and_are_no_wider_than_needed():
    def scored(images, seed):
        truth, found = scene(images, seed)
        return match(read_truth(truth), found)

    true_ap, samples = scored(5000, 99).metrics["ap"], [scored(100, seed) for seed in range(40)]
    counts = np.random.default_rng(0).multinomial(100, [1 / 100] * 100, 200)
    low, high = np.transpose([resample(one, counts).intervals()["ap"] for one in samples])
    assert np.mean((low <= true_ap) & (true_ap <= high)) >= 0.85
    spread = np.std([one.metrics["ap"] for one in samples])
    assert np.mean(high - low) == pytest.approx(2 * 1.96 * spread, rel=0.25)


def test_two_models_are_compared_on_the_same_resamples():
    truth, found = scene(60)
    whole, most = (resample(match(read_truth(truth), rows)) for rows in (found, found[:-8]))
    assert whole.gain_over(whole) == (0, 0)
    assert 0 < np.ptp(whole.gain_over(most)) < np.ptp(whole.intervals()["ap"]) / 2
    assert whole.gain_over(resample(match(read_truth(scene(61)[0]), found))) is None


def test_a_model_that_finds_nothing():
    result = resample(match(read_truth(scene(5)[0]), np.empty((0, 7))))
    assert result.intervals() == {"ap": (0, 0), "ap50": (0, 0), "ap75": (0, 0)}
