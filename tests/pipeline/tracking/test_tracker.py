import os
import socket

import pytest

from pipeline.project.checks import check_tracking
from pipeline.project.folder import Project
from pipeline.tracking.tracker import Tracker
from scnet.errors import UserError
from scnet.training.state import LogEntry


def test_work_that_resumes_keeps_its_run_and_logs_no_step_twice(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    history = [LogEntry(step, step / 3, {"loss": 1 / step}) for step in (1, 2, 3)]
    runs = []
    for reached in (2, 3):
        tracker = Tracker(tmp_path, "experiment", "fingerprint")
        runs.append(tracker.start("train", "key", {"checkpoint_seconds": reached}))
        tracker.log_history(runs[-1], history[:reached])
        tracker.end(runs[-1], "KILLED")
    assert runs[0] == runs[1] != tracker.start("train", "another key", {})
    assert [point.step for point in tracker.client.get_metric_history(runs[0], "loss")] == [1, 2, 3]


def test_a_server_that_is_not_there_is_named_without_its_password(tmp_path, monkeypatch):
    (tmp_path / "params.yaml").write_text("name: pets")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unheard.getsockname())
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://ann:s%40cret@{address}")
        for name in ("USERNAME", "PASSWORD"):
            monkeypatch.setenv(f"MLFLOW_TRACKING_{name}", "")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(UserError, match=f"server http://{address} does not answer"):
            check_tracking(Project(tmp_path))
    assert os.environ["MLFLOW_TRACKING_PASSWORD"] == "s@cret"
