import re
from dataclasses import fields
from pathlib import Path

import pytest

from pipeline.cli import COMMANDS
from scnet.model.spec import ModelSpec
from scnet.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_manual_has_every_setting_and_command():
    manual = "".join(page.read_text() for page in PAGES)
    wanted = [
        *(f"`{field.name}`" for field in fields(Recipe)),
        *(f"`model.{field.name}`" for field in fields(ModelSpec)),
        *(f"scnet {command} " for command in COMMANDS),
    ]
    assert [text for text in wanted if text not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
