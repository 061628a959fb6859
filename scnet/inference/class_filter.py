"""Which classes a detector reports, and above which scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from scnet.errors import UserError, suggest
from scnet.inference.detections import check_threshold

type Class = str | int  # a name or an index
type Threshold = float | Mapping[Any, float]


@dataclass(frozen=True)
class ClassFilter:
    names: tuple[str, ...]
    threshold: float  # of the classes that have none of their own
    own: Mapping[int, float] = field(default_factory=dict)
    wanted: frozenset[int] | None = None

    def changed(
        self, threshold: Threshold | None, classes: Class | Iterable[Class] | None
    ) -> ClassFilter:
        """One threshold replaces all earlier ones. A mapping replaces those that it names."""
        result = self
        if isinstance(threshold, Mapping):
            own = dict(self.own)
            for key, value in threshold.items():
                check_threshold(value)
                own |= dict.fromkeys(self._indices(key), float(value))
            result = replace(result, own=own)
        elif threshold is not None:
            check_threshold(threshold)
            result = ClassFilter(self.names, float(threshold), wanted=self.wanted)
        if classes is not None:
            is_many = isinstance(classes, Iterable) and not isinstance(classes, str)
            keys: Any = classes if is_many else [classes]
            result = replace(result, wanted=frozenset(i for k in keys for i in self._indices(k)))
        return result

    @property
    def lowest(self) -> float:
        return min([self.threshold, *self.own.values()])

    @cached_property
    def floors(self) -> np.ndarray | None:
        """(classes,) the score that each class must exceed. None if all are treated alike."""
        if not self.own and self.wanted is None:
            return None
        floors = np.full(len(self.names), self.threshold, np.float32)
        floors[list(self.own)] = list(self.own.values())
        if self.wanted is not None:
            floors[~np.isin(np.arange(len(floors)), list(self.wanted))] = np.inf
        return floors

    def _indices(self, key: object) -> list[int]:
        if isinstance(key, str):
            if key not in self.names:
                raise UserError(f"The model has no class {key!r}. {suggest(key, self.names)}")
            return [index for index, name in enumerate(self.names) if name == key]
        if not isinstance(key, Integral) or not 0 <= int(key) < len(self.names):
            raise UserError(
                f"A class is a name or an index from 0 to {len(self.names) - 1}, not {key!r}."
            )
        return [int(key)]
