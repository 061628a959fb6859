"""The options that several commands share."""

from typing import Annotated

from typer import Option

Device = Annotated[
    str | None, Option(help="cpu, cuda or a GPU's number. Default: a GPU if there is one.")
]
Size = Annotated[
    int | None, Option(help="The input's longest side, in pixels. Default: the model's.")
]
Classes = Annotated[str | None, Option(metavar="NAME,NAME", help="Keep only these classes.")]


def class_names(option: str | None) -> list[str] | None:
    return [name.strip() for name in option.split(",")] if option else None
