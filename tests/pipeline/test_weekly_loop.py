"""The commands of docs/weekly-loop.md, on a camera that shows generated shapes."""

import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
import pytest
from ruamel.yaml import YAML

from scnet.config.presets import dotted
from scnet.data.demo import CLASSES, write_demo

pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[2] / "docs/weekly-loop.md"
NEW = CLASSES[-1]


class Camera(BaseHTTPRequestHandler):
    """Sends the server's `scenes` in turn, as Motion JPEG."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for path in cycle(self.server.scenes):
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                self.wfile.write(head % path.stat().st_size + path.read_bytes() + b"\r\n")
                time.sleep(0.05)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def camera():
    with ThreadingHTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def scenes(tmp_path):
    """Each picture's true objects, as a class name and a box."""
    write_demo(tmp_path, kind="detection", train=300, val=1, size=64)
    truth = json.loads((tmp_path / "train/annotations.json").read_text())
    return {
        tmp_path / "train" / image["file_name"]: [
            (CLASSES[box["category_id"] - 1], box["bbox"])
            for box in truth["annotations"]
            if box["image_id"] == image["id"]
        ]
        for image in truth["images"]
    }


def correct(week, scenes, classes):
    """What a person would do in a labelling tool: give each frame its true boxes."""
    known = np.stack([cv2.imread(path) for path in scenes]).astype(int)
    for frame in (week / "train/images").iterdir():
        objects = [*scenes.values()][np.abs(known - cv2.imread(frame)).sum((1, 2, 3)).argmin()]
        rows = [
            f"{classes.index(name)} {(x + w / 2) / 64} {(y + h / 2) / 64} {w / 64} {h / 64}\n"
            for name, (x, y, w, h) in objects
        ]
        (week / f"train/labels/{frame.stem}.txt").write_text("".join(rows))
    YAML().dump({"train": "train/images", "names": [*classes]}, week / "data.yaml")
    (week / "train/classes.txt").write_text("\n".join(classes))


def test_from_a_stream_to_a_champion_with_a_new_class(new_shell, shrink, camera, scenes):
    shell = new_shell(CAMERA=f"http://127.0.0.1:{camera.server_port}/yard")
    short = {r"--seconds \d+": "--seconds 3", "--every 5": "--every 0", "--minutes 5": "--epochs 8"}
    blocks = shell.blocks(GUIDE.name)
    for long, brief in short.items():
        blocks = [re.sub(long, brief, block) for block in blocks]
    watch, first, label, audit, again = blocks
    init, _, repro = first.splitlines()
    labels, project = shell.folder / "labels", shell.folder / "yard"
    small = {"search.trials": 0, "finalists.count": 0, "train.epochs": 30, "train.batch": 8}
    small |= {"model.width": 0.5, "release.format": "onnx"}
    has_new = {path for path, objects in scenes.items() if NEW in dict(objects)}

    camera.scenes = sorted(scenes.keys() - has_new)
    shell.run(watch)
    assert [path.suffix for path in (shell.folder / "seen").glob("[!.]*")] == [".mp4"]
    assert "Model-labelled" in (labels / "week1/README.md").read_text()
    correct(labels / "week1", scenes, CLASSES[:-1])
    shell.run(init)
    shrink(project, small)
    shell.folder = project
    assert "@champion" in shell.run(repro)

    camera.scenes = sorted(has_new)
    shell.run(label)
    assert any(path.read_text() for path in (labels / "week2/train/labels").iterdir())
    correct(labels / "week2", scenes, CLASSES)
    shell.run(audit)
    suspects = json.loads((project / "../audit/suspects.json").read_text())
    assert all((labels / suspect["file_name"]).is_file() for suspect in suspects)

    (settings,) = re.findall(r"```yaml\n(.*?)```", GUIDE.read_text(), re.S)
    shrink(project, small | dotted(YAML(typ="safe").load(settings)))
    assert "from scnet@champion, which gave" in shell.run(again)
    found = json.loads((project / "found.json").read_text())
    champion = json.loads((project / "outputs/trained/model.json").read_text())
    new_id = champion["category_ids"][champion["classes"].index(NEW)]
    assert new_id in {box["category_id"] for box in found}
