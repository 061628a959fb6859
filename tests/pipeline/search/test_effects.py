import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, Ridge

from pipeline.search.effects import AdditiveModel

CHANGES = [(key, "on") for key in "abcde"]


@pytest.mark.parametrize(("ridge", "oracle"), [(0, LinearRegression()), (0.05, Ridge(0.05))])
@pytest.mark.parametrize("trials", [4, 20])
def test_the_fit_equals_scikit_learns(ridge, oracle, trials):
    rng = np.random.default_rng(trials)
    x, y = rng.random((trials, 5)) < 0.5, rng.random(trials)
    made = [[change for change, on in zip(CHANGES, row, strict=True) if on] for row in x]
    model, expected = AdditiveModel(list(zip(made, y, strict=True)), ridge), oracle.fit(x * 1.0, y)
    assert model.base == pytest.approx(expected.intercept_)
    assert [model.effects.get(c, 0) for c in CHANGES] == pytest.approx(expected.coef_, abs=1e-9)
