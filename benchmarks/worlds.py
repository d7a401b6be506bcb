"""Simulated kinds of table. Each world gives training rows, fresh rows and their true outcomes.

A row's `signal` sets its target: the log odds of "bad", or a number's mean.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

FRESH = 2000  # rows
OUTCOMES = 50  # simulated for each fresh row, so that its true cost is nearly exact


@dataclass
class World:
    train: pd.DataFrame
    fresh: pd.DataFrame
    outcomes: np.ndarray  # (fresh rows, OUTCOMES)
    options: dict  # for bp.fit


def normals(rng, rows, columns):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


def linear(rng, rows, columns, level=-0.7):
    table = normals(rng, rows + FRESH, columns)
    return table, level + table.to_numpy() @ rng.normal(0, 1.2 / columns**0.5, columns), {}


def categorical(rng):
    sizes = rng.integers(2, 6, rng.integers(1, 4))
    codes = rng.integers(sizes, size=(600 + FRESH, len(sizes)))
    signal = sum(rng.normal(0, 0.7, size)[own] for size, own in zip(sizes, codes.T, strict=True))
    return pd.DataFrame(np.array(list("pqrst"))[codes]).add_prefix("x"), signal - 0.7, {}


def people(rng):
    """Five visits each. Five columns belong to the person, exactly or with some noise."""
    person = np.append(np.arange(600) // 5, 120 + np.arange(FRESH))
    traits = rng.normal(size=(person.max() + 1, 6))[person]
    table = pd.DataFrame(traits[:, :5]).add_prefix("x")
    if rng.random() < 0.5:
        table += rng.normal(0, 0.05, table.shape)
    else:
        table["x5"] = rng.normal(size=len(table))
    signal = table.to_numpy() @ rng.normal(0, 0.5, table.shape[1]) - 0.7
    return table, signal, {"luck": 1.5 * traits[:, 5], "spread": 1.5}


def named_people(rng):
    """No column shows who is who, but `groups=` is given."""
    table, signal, _ = linear(rng, 600, 4)
    person = np.append(np.arange(600) // 5, 120 + np.arange(FRESH))
    luck = rng.normal(0, 1.5, person.max() + 1)[person]
    return table.assign(person=person), signal, {"luck": luck, "spread": 1.5, "groups": "person"}


def drifting(rng):
    """The level and a slope wander. Fresh rows are from the next tenth of the span."""
    table, signal, _ = linear(rng, 600, 3)
    day = np.append(np.sort(rng.integers(1000, size=600)), rng.integers(1000, 1100, FRESH))
    level, slope = rng.normal(0, 1 / 1000**0.5, (2, 1100)).cumsum(axis=1)[:, day]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, unit="D")
    return table.assign(date=dates), signal + level + 0.7 * slope * table.x0.to_numpy(), {}


def weighted(rng):
    """Each row stands for one to six cases."""
    table, signal, _ = linear(rng, 300, 6)
    return table.assign(n=rng.integers(1, 7, len(table))), signal, {"case_weights": "n"}


TABLES = {
    "categorical": categorical,
    "near-copies": people,
    "named groups": named_people,
    "drifting": drifting,
    "rare": lambda rng: linear(rng, 1000, 4, level=-3.8),
    "case weights": weighted,
    "tiny": lambda rng: linear(rng, 30, 2, level=0),
    "wide": lambda rng: linear(rng, 100, 60),
}


def world(name, has_classes, seed):
    rng = np.random.default_rng([seed, list(TABLES).index(name)])
    table, signal, extra = TABLES[name](rng)
    size = len(table) - FRESH

    def outcome(signal):
        if has_classes:
            return np.where(signal + rng.logistic(size=signal.shape) > 0, "bad", "good")
        if name == "rare":  # for a number, what is rare is a large loss
            return np.exp((signal + 3.8) / 2 + rng.normal(0, 0.7, signal.shape))
        return signal + rng.normal(size=signal.shape)

    luck = extra.get("luck", np.zeros(len(table)))
    train = table[:size].assign(y=outcome((signal + luck)[:size]))
    fresh_luck = rng.normal(0, extra.get("spread", 0), (FRESH, OUTCOMES))
    options = {key: extra[key] for key in ("groups", "case_weights") if key in extra}
    fresh = table[size:].drop(columns="n", errors="ignore")
    return World(train, fresh, outcome(signal[size:, None] + fresh_luck), options)
