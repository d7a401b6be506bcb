import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import bayespp as bp


@pytest.fixture(scope="session")
def offers():
    """An offer adds 1 + x to spending. Those with a high w spend more, and got it more often."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["x", "w"])
    chance = expit(rows.w)
    sent = rng.random(len(rows)) < chance
    return rows.assign(
        offer=np.where(sent, "sent", "held"),
        chance=np.where(sent, chance, 1 - chance),
        spend=2 * rows.w + sent * (1 + rows.x) + rng.normal(size=len(rows)),
    )


@pytest.fixture(scope="session")
def offer_fit(offers):
    return bp.fit("spend ~ w + offer * x", offers, treatment="offer", seed=0)


@pytest.fixture(scope="session")
def offer_loss():
    return bp.CustomLoss({"held": "-outcome", "sent": "1 - outcome"})


@pytest.fixture(scope="session")
def sales():
    """Demand falls with the price, which was set higher where demand is."""
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"busy": rng.normal(size=1200), "cost": rng.uniform(1, 3, 1200)})
    rows["price"] = 7 + 0.5 * rows.busy + rng.uniform(-3, 3, len(rows))
    rows["sold"] = rng.poisson(np.exp(4 + 0.4 * rows.busy - 0.2 * rows.price))
    rows["bought"] = 1 * (rng.random(len(rows)) < expit(4 + rows.busy - 0.6 * rows.price))
    return rows


@pytest.fixture(scope="session")
def sales_fit(sales):
    return bp.fit("sold ~ busy + price", sales, family="poisson", treatment="price", seed=0)
