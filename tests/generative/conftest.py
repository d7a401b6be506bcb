import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def simulate():
    def table(rows=90, gaps=0.0, seed=0):
        """Three classes, three correlated numbers in different units, and a category."""
        rng = np.random.default_rng(seed)
        y = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
        mixing = np.array([[1, 0.8, -0.4], [0, 0.6, 0.5], [0, 0, 0.8]])
        numbers = rng.normal(size=(rows, 3)) @ mixing * (1 + y[:, None] / 3) + y[:, None] * [
            1,
            0,
            2,
        ]
        data = pd.DataFrame(numbers * [1, 100, 0.01] + [0, 5000, 1], columns=["u", "v", "w"])
        return data.mask(rng.random((rows, 3)) < gaps).assign(
            colour=np.array(["red", "green", "blue"])[rng.binomial(2, 0.25 + y / 4)],
            y=np.array(["a", "b", "c"])[y],
        )

    return table


@pytest.fixture(params=["qda", "lda", "naive_bayes"])
def family(request):
    return request.param
