"""The `scnet` command."""

import io
import sys
from importlib import import_module

import typer

from scnet.errors import UserError
from scnet.progress import say

COMMANDS = (
    "init", "stage", "submit", "prepare", "train", "evaluate", "score", "predict", "export",
    "bench", "heatmap", "compare", "plot", "table", "build_weights",
)  # fmt: skip

# The extra that brings each optional package.
EXTRAS = {
    "train": ("torch", "torchvision", "safetensors", "timm", "onnx", "nncf", "psutil", "scipy"),
    "all": ("ray", "mlflow", "optuna", "dvc", "jinja2", "matplotlib", "fsspec", "requests"),
}

app = typer.Typer(
    help="Train, search, export and run SCNet object detectors.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name in COMMANDS:
    app.command()(getattr(import_module(f"pipeline.cli.{name}"), name))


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
