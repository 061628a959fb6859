"""Keeps measurements and decisions in the storage.

They go into the keys of jobs. If they were taken again, noise would make every rerun train again.
"""

from collections.abc import Callable
from typing import Any

from pipeline.cluster.storage import Storage
from scnet.files import digest


class Memo:
    """The figures that belong to one `identity`. Each is stored as a job that has no model."""

    def __init__(self, storage: Storage, *identity: object) -> None:
        self._storage, self._identity = storage, identity
        self.jobs: dict[str, str | None] = {}  # for `write_state`, so that a clone has them too

    def once[T](self, question: object, answer: Callable[[], T]) -> T:
        """The stored answer to `question`, or else a new one. It must survive JSON."""
        self.jobs[name := f"budgets/{digest(*self._identity, question)}"] = None
        file = self._storage.state / name / "outcome.json"
        if (stored := file.read_json()) is None:
            file.write_json(stored := {"answer": answer()})
        value: Any = stored["answer"]
        return value
