"""Estimates what each change to the settings does, for both the search and the report.

The model is additive: a trial's figure is a base value plus one effect for each change it made.
"""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

Change = tuple[str, str]  # a setting, and its new value as text


class AdditiveModel:
    """A least-squares fit. Changes that were only ever made together share their effect equally."""

    def __init__(
        self, results: Sequence[tuple[Collection[Change], float]], ridge: float = 0
    ) -> None:
        changes = sorted({change for made, _ in results for change in made})
        x = np.array([[change in made for change in changes] for made, _ in results], float)
        y, centred = np.array([figure for _, figure in results]), x - x.mean(axis=0)
        gram = centred.T @ centred
        inverse = np.linalg.pinv(gram + ridge * np.eye(len(changes)), 1e-10)
        weights = inverse @ centred.T @ y
        self.base = y.mean() - x.mean(axis=0) @ weights
        # Without a ridge, row i shows which true effects the i-th estimate is made of.
        parts = abs(inverse @ gram) > 1e-6
        known = [i for i in range(len(changes)) if parts[i, i]]  # not one that every trial made
        self.effects = {changes[i]: float(weights[i]) for i in known}
        self.confounded = {changes[i]: int(parts[i].sum()) - 1 for i in known}

    def predict(self, changes: Iterable[Change]) -> float:
        """A change with no known effect counts as none."""
        return self.base + sum(self.effects.get(change, 0) for change in changes)
