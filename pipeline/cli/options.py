"""The options that several commands share."""

from typing import Annotated

from typer import Option

Device = Annotated[
    str | None, Option(help="cpu, cuda or a GPU's number. Default: a GPU if there is one.")
]
