"""The `scnet` command."""

import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from pipeline.cli.hints import HintingCommand, HintingGroup
from scnet import __version__
from scnet.errors import UserError
from scnet.progress import say

COMMANDS = (
    "init", "stage", "submit", "prepare", "train", "evaluate", "score", "predict", "export",
    "label", "audit", "bench", "heatmap", "compare", "plot", "table", "build_weights",
)  # fmt: skip

# The extra that brings each optional package.
EXTRAS = {
    "train": (
        "jinja2",
        "matplotlib",
        "torch",
        "torchvision",
        "safetensors",
        "timm",
        "onnx",
        "nncf",
        "psutil",
        "scipy",
    ),
    "all": ("ray", "mlflow", "optuna", "dvc", "fsspec", "requests"),
    "hf": ("transformers",),
}

app = typer.Typer(
    help="Train, search, export and run SCNet object detectors.",
    cls=HintingGroup,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command(cls=HintingCommand)(getattr(import_module(f"pipeline.cli.{name}"), name))


@app.callback(invoke_without_command=True)
def _before(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if version:
        print(f"scnet {__version__}")
        raise typer.Exit


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a class name's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (UserError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        extra = next((extra for extra, names in EXTRAS.items() if error.name in names), None)
        if extra is None:
            raise
        say(f"Error: this needs {error.name}. Install scnet with its [{extra}] extra.")
        sys.exit(1)
