from dataclasses import dataclass, field
from typing import Literal

import pytest

from scnet.errors import UserError
from scnet.settings import override, parse


@dataclass(frozen=True)
class Inner:
    rate: float = 0.5
    shape: tuple[int, ...] = (1, 2)


@dataclass(frozen=True)
class Outer:
    name: str
    count: int | None = None
    kind: Literal["a", "b"] = "a"
    on: bool = True
    inner: Inner = field(default_factory=Inner)


def test_plain_values_become_typed_ones():
    parsed = parse(Outer, {"name": "x", "count": 3.0, "inner": {"rate": 1, "shape": [4]}})
    assert parsed == Outer("x", 3, inner=Inner(1.0, (4,)))
    assert (type(parsed.count), type(parsed.inner.rate)) == (int, float)


def test_dotted_keys_reach_nested_values_and_list_items():
    changed = override(Outer("x"), {"inner.shape.1": 7, "kind": "b"})
    assert changed == Outer("x", kind="b", inner=Inner(shape=(1, 7)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inner.raet": 1}, "f.yaml: unknown setting 'inner.raet'. Did you mean 'rate'?"),
        ({"count": 1.5}, "count must be a whole number or null, not 1.5"),
        ({"count": True}, "count must be a whole number"),
        ({"on": "no"}, "on must be true or false"),
        ({"inner.rate": float("nan")}, "inner.rate must be a number"),
        ({"kind": "c"}, "kind must be 'a' or 'b'"),
        ({"inner.shape.5": 1}, "there is no setting 'inner.shape.5'"),
        ({"name.first": "y"}, "there is no setting 'name.first'"),
    ],
)
def test_a_mistake_says_what_and_where(changes, message):
    with pytest.raises(UserError) as caught:
        override(Outer("x"), changes, "f.yaml")
    assert message in str(caught.value)


def test_a_missing_value_is_named():
    with pytest.raises(UserError, match="name is missing"):
        parse(Outer, {})
