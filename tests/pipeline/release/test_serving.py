import base64
import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

import scnet
from pipeline.release.registry import resolve_model


@contextmanager
def mlflow_command(arguments, folder, **variables):
    """Starts one of MLflow's servers on loopback, and yields its address."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    process = subprocess.Popen(
        ["mlflow", *arguments.split(), "--host", "127.0.0.1", "--port", str(port)],
        cwd=folder,
        env=os.environ | variables | {"PATH": path},
        process_group=0,
    )
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None and time.monotonic() < deadline, "the server is not up"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture
def server(released, tmp_path):
    with mlflow_command(
        "models serve -m models:/pets@champion --env-manager local",
        tmp_path,
        MLFLOW_TRACKING_URI=f"sqlite:///{released.root}/mlflow.db",
        MLFLOW_ALLOW_PICKLE_DESERIALIZATION="false",
    ) as address:
        yield address


def post(server, content):
    with requests.Session() as session:
        session.trust_env = False  # no proxy
        body = {"dataframe_records": [{"image": base64.b64encode(content).decode()}]}
        return session.post(f"{server}/invocations", json=body, timeout=60)


@pytest.mark.slow
def test_the_served_champion_gives_the_boxes_of_scnet_predict(server, released, tmp_path):
    image, out = released.materials / "image.jpg", tmp_path / "found.json"
    command = [sys.executable, "-m", "pipeline", "predict", "models:/pets@champion", image]
    subprocess.run([*command, "--json", out], cwd=released.root, check=True)
    expected = json.loads(out.read_text())

    (served,) = post(server, image.read_bytes()).json()["predictions"]
    boxes = np.array(served["boxes"])
    boxes[:, 2:] -= boxes[:, :2]
    assert len(expected) > 0
    assert boxes == pytest.approx(np.array([found["bbox"] for found in expected]), abs=0.02)
    assert served["scores"] == pytest.approx([found["score"] for found in expected], abs=1e-3)
    assert [label + 1 for label in served["labels"]] == [f["category_id"] for f in expected]
    assert post(server, b"not an image").status_code == 400
    Image.new("1", (7000, 7000)).save(huge := io.BytesIO(), "PNG")
    refusal = post(server, huge.getvalue())
    assert refusal.status_code == 400 and "limit of 36,000,000 pixels" in refusal.text


@pytest.mark.slow
def test_a_release_to_a_tracking_server(stages, tmp_path_factory, monkeypatch):
    arguments = "server --workers 1 --backend-store-uri sqlite:///store.db"
    folder = tmp_path_factory.mktemp("server")
    with mlflow_command(arguments, folder, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        first, again = (stages.run(["teacher"])[0] for _ in range(2))
        assert first["uri"] == again["uri"] == "models:/pets/1"
        assert scnet.load(resolve_model("models:/pets@champion")).card.metrics["ap"] == first["ap"]
    assert not (stages.root / "mlflow.db").exists()
