import json
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from pipeline.project.folder import Project
from pipeline.stages import report
from scnet.data.shards import Dataset
from scnet.files import read_json, write_json


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)


def check_page(html, released):
    page = Page(html)
    tags = {tag for tag, _ in page.elements}
    assert "image" in tags  # the gallery
    assert not tags & {"script", "img"}
    for _, attributes in page.elements:
        assert not any(name.startswith("on") or name == "src" for name in attributes)
        assert attributes.get("href", "#").startswith(("#", "data:"))
    assert set(Dataset(released.materials / "dataset").classes) <= set(page.texts)
    assert any(text.endswith("&.jpg") and "<i>" in text for text in page.texts)
    for point in released.frontier:
        assert f"scnet predict {point['uri']} image.jpg" in page.texts
        assert {f"{point['ap']:.3f}", f"{point['test']['ap']:.3f}"} <= set(page.texts)
        for low, high in (*point["intervals"].values(), point["test_intervals"]["ap"]):
            assert f"{low:.3f} to {high:.3f}" in page.texts
    assert "<b>sc-dino</b> had no teacher." in page.texts
    assert [page.texts.count(f"trial-0{n}") for n in (3, 4, 5)] == [1, 1, 1]


def test_the_page_is_self_contained_and_names_stay_text(released):
    check_page((released.root / "reports/index.html").read_text("utf-8"), released)


def test_the_page_s_command_fetches_the_point(released, new_shell):
    page, point = (
        Page((released.root / "reports/index.html").read_text("utf-8")),
        released.frontier[0],
    )
    command = next(text for text in page.texts if text.startswith("mlflow "))
    new_shell().run(f"cd '{released.root}' && {command}")
    fetched = released.root / command.split()[-1] / "artifacts/model/model.onnx"
    assert fetched.read_bytes() == (released.root / point["model"] / "model.onnx").read_bytes()


def test_near_copies_across_the_splits_are_counted(released, copy_of):
    assert "Near copies" not in (released.root / "reports/index.html").read_text("utf-8")
    root = copy_of(released).root
    summary = root / "outputs/dataset/summary.json"
    write_json(summary, read_json(summary) | {"near_copies_across_splits": 1234})
    report.run(Project(root))
    assert "across your splits: 1,234." in (root / "reports/index.html").read_text("utf-8")


def test_dvc_s_files(released):
    reports, champion = released.root / "reports", released.frontier[-1]
    metrics = json.loads((reports / "metrics.json").read_text())
    assert (metrics["ap"], metrics["latency_ms"]) == (champion["ap"], champion["latency_ms"])
    assert not any("<" in path.read_text("utf-8") for path in (reports / "plots").iterdir())

    pairs = json.loads((reports / "plots/confusion.json").read_text("utf-8"))
    objects = [pair for pair in pairs if pair["actual"] != "(background)"]
    right = sum(pair["actual"] == pair["predicted"] for pair in objects)
    assert right / len(objects) == pytest.approx(champion["metrics"]["recall"])


@pytest.mark.slow
def test_chromium_opens_the_page_with_no_errors(released, tmp_path):
    names = ("chromium", "chromium-browser", "google-chrome")
    if not (browser := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("Chromium is not on PATH")

    def visit(page):
        command = [browser, "--headless", "--no-sandbox", f"--user-data-dir={tmp_path / 'profile'}"]
        command += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        command += ["--enable-logging=stderr", "--dump-dom", page.as_uri()]
        result = subprocess.run(command, capture_output=True, text=True, timeout=90, check=True)
        return result.stdout, [line for line in result.stderr.splitlines() if "CONSOLE" in line]

    (tmp_path / "broken.html").write_text('<svg><rect width="nan"/></svg>')
    assert visit(tmp_path / "broken.html")[1], "an error would go unseen"
    dom, errors = visit(released.root / "reports/index.html")
    assert errors == []
    check_page(dom, released)
