import pytest

from pipeline.tracking import Tracker


def test_resumed_work_keeps_its_run_and_repeated_work_gets_another(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    tracker = Tracker(tmp_path, "experiment", "fingerprint")
    with pytest.raises(KeyboardInterrupt), tracker.run("train", "key", {}) as first:
        raise KeyboardInterrupt
    assert tracker.client.get_run(first).info.status == "KILLED"
    with tracker.run("train", "key", {}) as resumed:
        assert resumed == first
    assert tracker.start("train", "key", {}, extend=True) == first
    tracker.end(first, "FINISHED")
    assert tracker.start("train", "key", {}) != first
