"""Answers to the commands and options of other detectors' tools, such as `val` and `imgsz=640`."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from typer.core import TyperCommand, TyperGroup

from scnet.errors import OUR_NAMES, UserError

_COMMANDS = {
    "val": "evaluate", "test": "evaluate", "benchmark": "bench", "track": "predict",
    "detect": "train`, `scnet evaluate` or `scnet predict",
}  # fmt: skip
_ARGUMENTS = {
    "data": ("source",), "source": ("source", "inputs"), "model": ("model",), "weights": ("model",),
}  # fmt: skip


class HintingGroup(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] in _COMMANDS:
            raise UserError(f"There is no command {args[0]!r}. Use `scnet {_COMMANDS[args[0]]}`.")
        return super().resolve_command(ctx, args)


class HintingCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        hints = {key: ours for key in self._unknown(args) if (ours := self._ours(key))}
        if hints and not {"-h", "--help"} & set(args):
            advice = " ".join(f"For {key}, use {ours}." for key, ours in hints.items())
            raise UserError(f"{advice} See `scnet {self.name} --help`.")
        return super().parse_args(ctx, args)

    def _unknown(self, args: Sequence[str]) -> Iterator[str]:
        """The options that this command lacks, and the keys of bare KEY=VALUE words."""
        options = {name: param for param in self.params for name in param.opts if name[0] == "-"}
        for before, word in pairwise(["", *takewhile(lambda word: word != "--", args)]):
            if before in options and not getattr(options[before], "is_flag", False):
                continue
            key, equals, _ = word.partition("=")
            if word.startswith("--"):
                if key not in options:
                    yield key
            elif equals and key.isidentifier() and not any(Path().glob(f"{key}=*")):
                yield key  # and not a path such as name=left/1.jpg

    def _ours(self, theirs: str) -> str | None:
        known = {name for param in self.params for name in param.opts}
        key = theirs.lstrip("-").replace("-", "_")
        names = [key, OUR_NAMES.get(key, key)]
        for name in names:
            if (option := f"--{name.replace('_', '-')}") in known:
                return option
        for argument in _ARGUMENTS.get(key, ()):
            if argument in known:
                return f"the argument {argument.upper()}"
        if self.name == "train":
            from scnet.training.recipe import Recipe

            for field in fields(Recipe):
                if field.name in names:
                    return f"--set {field.name}=VALUE"
        return None
