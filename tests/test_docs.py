import re
from dataclasses import asdict, fields
from pathlib import Path

import pytest
from typer.main import get_command

from pipeline.cli import app
from pipeline.config.params import Params
from scnet.config.presets import dotted
from scnet.model.spec import ModelSpec
from scnet.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_manual_has_every_setting_and_command():
    manual = "".join(page.read_text() for page in PAGES)
    commands = get_command(app).commands
    wanted = [
        *(f"`{field.name}`" for field in fields(Recipe)),
        *(f"`model.{field.name}`" for field in fields(ModelSpec)),
        *(f"`{key.rstrip('_')}`" for key in dotted(asdict(Params()))),
        *(f"scnet {command} " for command in commands),
        *(
            option
            for c in commands.values()
            for p in c.params
            for option in p.opts
            if "--" in option
        ),
    ]
    assert [text for text in wanted if text not in manual] == []


def test_the_help_of_every_command_has_an_example():
    commands = get_command(app).commands
    assert [name for name in commands if f"Example: scnet {name} " not in commands[name].help] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
