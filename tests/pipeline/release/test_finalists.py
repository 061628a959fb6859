"""Further points from one finalist: other input sizes, and INT8."""

from dataclasses import replace

import pytest

import scnet
from pipeline.release import candidates, finalists
from pipeline.release.record import read_record
from pipeline.release.registry import resolve_model
from pipeline.tracking.tracker import connect
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import evaluate
from scnet.inference import agreement, export
from scnet.inference.latency import Latency
from scnet.model.card import read_card


@pytest.fixture(autouse=True)
def known_latencies(monkeypatch):
    """A millisecond for 100 px, and half of that in INT8."""

    def timed(folders, *_):
        times = [c.size / (200 if c.precision == "int8" else 100) for c in map(read_card, folders)]
        return [replace(Latency(*[1.0] * 10, "runtime", "cpu"), paced_ms=ms) for ms in times]

    monkeypatch.setattr(candidates, "time_models", timed)


def record_of(stages):
    record = read_record(stages.root / "outputs/released")
    return record, {point["name"]: point for point in record["frontier"] + record["dominated"]}


def test_one_export_gives_a_point_for_each_size(stages, monkeypatch):
    calls, real = [], export.export
    monkeypatch.setattr(export, "export", lambda *a, **k: calls.append(real(*a, **k)))
    small, own = stages.run(["teacher"], 5.3, sizes=[128, 512])
    assert [(p["name"], p["size"]) for p in (small, own)] == [
        ("teacher-128px", 128),
        ("teacher", 512),
    ]
    assert len(calls) == 1

    monkeypatch.chdir(stages.root)
    trained, client = resolve_model(small["uri"], trained=True), connect(stages.root)
    assert read_card(trained).size == 128
    ap = evaluate(scnet.load(trained, exact=True), Dataset(stages.materials / "dataset"))
    assert small["ap"] == pytest.approx(ap.metrics["ap"], abs=1e-3)
    for point in (small, own):
        version = client.get_model_version("pets", point["uri"].rpartition("/")[2])
        assert client.get_run(version.run_id).data.metrics["released_ap"] == point["ap"]
    assert 0 < own["gain_interval"][0] < own["ap"] - small["ap"] < own["gain_interval"][1]

    assert "champion" in small["aliases"]  # 5.12 ms is too near the budget
    assert "teacher takes 5.12 ms, within 10% of the budget" in record_of(stages)[0]["notes"][0]


def test_int8_is_a_point_only_where_it_costs_little(stages, monkeypatch):
    monkeypatch.setattr(export, "CALIBRATION_IMAGES", 1)
    monkeypatch.setattr(agreement, "INT8", agreement.Difference(1, 1, 1))  # the weights are random
    monkeypatch.setattr(finalists, "INT8_COST", 1)
    stages.run(["teacher"], int8=None)
    _, points = record_of(stages)
    folder = stages.root / points["teacher-int8"]["model"]
    assert read_card(folder).precision == "int8"
    ap = evaluate(scnet.load(folder), Dataset(stages.materials / "dataset")).metrics["ap"]
    assert points["teacher-int8"]["ap"] == ap

    monkeypatch.setattr(finalists, "INT8_COST", cost := points["teacher"]["ap"] - ap)
    assert [point["name"] for point in stages.run(["teacher"], int8=None)] == ["teacher"]
    assert record_of(stages)[0]["left_out"][0].endswith(f"or more: {cost:.3f} for teacher.")
    assert not folder.exists()


def test_without_time_each_finalist_still_gets_one_point(stages):
    stages.run(["quick"], int8=None, sizes=[32], plan={"release_seconds": 0})
    record, points = record_of(stages)
    assert list(points) == ["quick"]
    assert "had no time for quick-32px, quick-int8." in record["left_out"][0]
