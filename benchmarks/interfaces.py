"""Each way of calling scnet, on small and large inputs: python -m benchmarks.interfaces [loop]

`loop` times the steps of the weekly loop. Without it, the basic commands are timed beside the
peer's, in the project that `python -m benchmarks.search pipeline --data bccd` leaves.
"""

import base64
import os
import shutil
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import psutil
import requests
import typer

import scnet
from benchmarks import inference, peer, weekly_loop
from benchmarks.harness import WORK, Figures, case, isolated, source
from benchmarks.search import project_of
from benchmarks.trained import dataset, trained
from pipeline.project.installed import use_own_commands

DATA, SIZE = "bccd", 256
CHAMPION = "models:/scnet@champion"


def photographs() -> dict[str, Path]:
    """A photograph of 640×480, and one enlarged to a phone's 4000×3000."""
    image, paths = dataset(DATA).split("val").image(0)[..., ::-1], {}
    for name, size in (("small", (640, 480)), ("large", (4000, 3000))):
        paths[name] = WORK / f"{name}.jpg"
        cv2.imwrite(str(paths[name]), cv2.resize(image, size, interpolation=cv2.INTER_CUBIC))
    return paths


def commands(ours: Path, theirs: Path) -> Figures:
    """Seconds for whole commands, ours and then the peer's. Each is the better of two runs."""
    photo, out, size = photographs()["small"], WORK / "exports" / "interfaces", f"imgsz={SIZE}"
    copy = shutil.copy(theirs, WORK / "exports" / "interfaces.pt")
    data, model = peer.as_yolo_data(dataset(DATA)), f"model={copy}"
    pairs: dict[str, Any] = {
        "predict, one image, trained model": (
            ("predict", ours, photo),
            ("predict", model, f"source={photo}", size, "save=False"),
        ),
        "evaluate, trained model": (
            ("evaluate", ours, source(DATA)),
            ("val", model, f"data={data}", size, "plots=False", f"project={WORK / 'peer-runs'}"),
        ),
        "export to OpenVINO": (
            ("export", ours, "--format", "openvino", "--out", out),
            ("export", model, "format=openvino", size),
        ),
    }
    return {
        name: [
            round(min(inference.command_seconds(tool, *words)[1] for _ in range(2)), 2)
            for tool, words in zip(("scnet", "yolo"), pair, strict=True)
        ]
        for name, pair in pairs.items()
    }


def from_python(ours: Path, theirs: Path) -> Figures:
    """Milliseconds from a JPEG file's path to boxes in OpenVINO, ours and then the peer's."""
    detector = scnet.load(inference.exported(ours, "openvino"))
    shape = inference.input_shape(DATA, SIZE)
    network = peer.yolo(inference.peer_exported(theirs, shape))
    figures = {}
    for name, path in photographs().items():
        sides: dict[str, Any] = {
            "ours": [partial(detector, path)],
            "theirs": [partial(network.predict, path, imgsz=shape, verbose=False)],
        }
        figures[name] = [round(ms, 1) for ms in inference.in_turns(sides).values()]
    return figures


def in_a_project() -> Figures:
    """Seconds for commands, and milliseconds for a request to the served champion."""
    os.chdir(project_of(DATA).root)
    photos = photographs()
    figures: Figures = {
        "dvc repro, up to date": _seconds(partial(subprocess.run, ["dvc", "repro"], check=True)),
        "predict from the registry": inference.command_seconds(
            "scnet", "predict", CHAMPION, photos["small"]
        )[1],
    }
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    serve = f"-m mlflow models serve -m {CHAMPION} --env-manager local --port {port}"
    variables = os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
    server = psutil.Popen([sys.executable, *serve.split()], env=variables)
    try:
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert server.poll() is None
            time.sleep(0.2)
        with requests.Session() as session:
            session.trust_env = False
            for name, path in photos.items():
                body = {
                    "dataframe_records": [{"image": base64.b64encode(path.read_bytes()).decode()}]
                }
                post = partial(session.post, f"http://127.0.0.1:{port}/invocations", json=body)
                post().raise_for_status()
                times = [1000 * _seconds(post) for _ in range(30)]
                figures[f"served, {name}, ms"] = statistics.median(times)
    finally:
        for process in (*server.children(recursive=True), server):
            process.kill()
    return {name: round(value, 1) for name, value in figures.items()}


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


app = typer.Typer()


@app.command()
def loop(minutes: float = 0.5) -> None:
    """Commands against Python calls. Each training and audit runs for `minutes`."""
    for size, photo in photographs().items():
        case(f"loop-train-{size}", partial(isolated, weekly_loop.train, size, minutes))
        case(f"loop-calls-{size}", partial(isolated, weekly_loop.calls, size, photo))
        case(f"loop-steps-{size}", partial(isolated, weekly_loop.steps, size, photo, minutes))


@app.callback(invoke_without_command=True)
def main(context: typer.Context) -> None:
    use_own_commands()
    if context.invoked_subcommand:
        return
    models = [trained(name, DATA, size=SIZE, minutes=5)[0] for name in ("sc-nano", "yolo11n")]
    case("interfaces-commands", partial(commands, *models))
    case("interfaces-python", partial(isolated, from_python, *models))
    case("interfaces-project", in_a_project)


if __name__ == "__main__":
    app()
