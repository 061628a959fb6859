import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from pipeline.cli import app
from scnet.errors import UserError


@pytest.fixture
def command(released, monkeypatch):
    monkeypatch.chdir(released.root)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_evaluate_and_score_repeat_the_frontier_s_ap(command, released, tmp_path):
    point, dataset = released.frontier[-1], released.materials / "dataset"
    metrics, results, scored = (tmp_path / f"{name}.json" for name in "abc")
    printed = command("evaluate", point["uri"], dataset, "--json", metrics, "--results", results)
    assert f"{point['ap']:.3f}" in printed
    assert json.loads(metrics.read_text())["ap"] == point["ap"]

    command("score", dataset / "val.json", results, "--json", scored)
    assert json.loads(scored.read_text())["ap"] == pytest.approx(point["ap"], abs=1e-3)
    with pytest.raises(UserError, match="one of the inputs"):
        command("score", dataset / "val.json", results, "--json", results)


def test_the_paper_s_figures(command, released, tmp_path):
    image = released.materials / "image.jpg"
    for name, arguments in {
        "heatmap": ["models:/pets@champion", image],
        "compare": ["models:/pets@champion", released.materials / "quick", image, image],
        "plot": ["reports/frontier.json", "--published"],
    }.items():
        command(name, *arguments, "--out", tmp_path / f"{name}.png")
        assert np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 10
