"""Strict conversion of plain values (YAML, JSON, `--set`) into frozen dataclasses."""

import dataclasses
import math
from collections.abc import Mapping
from functools import cache
from numbers import Integral
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from scnet.errors import UserError, suggest

T = TypeVar("T")
_type_hints = cache(get_type_hints)  # a search checks thousands of settings

_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text",
    Path: "a path",
    NoneType: "null",
    tuple: "a list",
    list: "a list",
}


class _WrongTypeError(UserError):
    """A value of another type altogether, so another member of a union may still fit."""


def optional[T](default: T) -> T:
    """A dataclass field that is left out of a run's fingerprint while it has its default."""
    return dataclasses.field(default=default, metadata={"optional": True})


def changed_fields(value: Any) -> dict[str, Any]:
    """The fields of a dataclass that differ from their defaults."""
    given = {field.name: (getattr(value, field.name), field) for field in dataclasses.fields(value)}
    return {name: own for name, (own, field) in given.items() if own != field.default}


def key_fields(value: Any) -> dict[str, Any]:
    """A dataclass's fields for a digest, which adding an `optional` one does not change."""
    unused = {f.name for f in dataclasses.fields(value) if f.metadata} - changed_fields(
        value
    ).keys()
    return {name: own for name, own in vars(value).items() if name not in unused}


def parse[T](cls: type[T], values: Any, where: str = "") -> T:
    """Build the dataclass `cls`. An unknown key or a bad value is an error that says where."""
    try:
        result: T = _convert(cls, values, "")
    except UserError as error:
        raise UserError(f"{where}: {error}" if where else str(error)) from None
    return result


def override[T](base: T, changes: Mapping[str, Any], where: str = "") -> T:
    """A copy of a dataclass with changes. Keys are dotted paths, and may index a list."""
    values = _plain(base)
    for key, value in changes.items():
        *parents, last = str(key).split(".")
        node = values
        try:
            for part in parents:
                node = node[int(part)] if isinstance(node, list) else node.setdefault(part, {})
            node[int(last) if isinstance(node, list) else last] = _plain(value)
        except ValueError, IndexError, TypeError, AttributeError:
            raise UserError(f"{where}: there is no setting {key!r}.".removeprefix(": ")) from None
    return parse(type(base), values, where)


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: _plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return int(value) if isinstance(value, Integral) and not isinstance(value, int) else value


def _convert(kind: Any, value: Any, key: str) -> Any:
    origin, args = get_origin(kind) or kind, get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, UnionType):
        for member in args:
            try:
                return _convert(member, value, key)
            except _WrongTypeError:
                continue
    elif origin is Literal:
        if any(value == arg and type(value) is type(arg) for arg in args):
            return value
    elif isinstance(value, Mapping):
        if dataclasses.is_dataclass(kind):
            return _instance(kind, value, key)
        if origin in (dict, Mapping):
            return {k: _convert(args[1], v, _join(key, k)) for k, v in value.items()}
    elif isinstance(value, list | tuple) and origin in (tuple, list):
        fixed = origin is tuple and args[-1] is not Ellipsis
        if fixed and len(value) != len(args):
            raise UserError(f"{key} must have {len(args)} items, not {len(value)}.")
        return origin(
            _convert(args[i if fixed else 0], item, _join(key, i)) for i, item in enumerate(value)
        )
    elif isinstance(value, bool):
        if kind is bool:
            return value
    elif kind in (int, float) and isinstance(value, int | float):
        if math.isfinite(value) and kind(value) == value:
            return kind(value)
    elif kind is Path and isinstance(value, str):
        return Path(value)
    elif isinstance(value, origin):
        return value
    raise _WrongTypeError(f"{key or 'the content'} must be {_describe(kind)}, not {value!r}.")


def _instance(cls: Any, values: Mapping[str, Any], key: str) -> Any:
    hints = _type_hints(cls)
    # A keyword cannot name a field, so the field `from_` has the key `from`.
    fields = {field.name.rstrip("_"): field for field in dataclasses.fields(cls)}
    for name in values:
        if name not in fields:
            raise UserError(f"unknown setting {_join(key, name)!r}. {suggest(str(name), fields)}")
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise UserError(f"{_join(key, name)} is missing.")
    try:
        named = ((fields[n].name, v, _join(key, n)) for n, v in values.items())
        return cls(**{name: _convert(hints[name], v, at) for name, v, at in named})
    except _WrongTypeError as error:
        raise UserError(str(error)) from None


def _describe(kind: Any) -> str:
    origin = get_origin(kind) or kind
    if origin in (Union, UnionType):
        return " or ".join(map(_describe, get_args(kind)))
    if origin is Literal:
        return " or ".join(map(repr, get_args(kind)))
    return _WORDS.get(origin, "a mapping")


def _join(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)
