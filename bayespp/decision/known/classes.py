"""Decisions with no data: every class's distribution is given."""

from collections.abc import Mapping
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayespp.decision.known.likelihoods import Continuous, Discrete, class_likelihood
from bayespp.decision.known.solution import KnownSolution
from bayespp.decision.known.solving import Found, Solver, mean_stakes
from bayespp.decision.known.spaces import FiniteSpace, RealLine
from bayespp.decision.known.threshold import ratio_threshold
from bayespp.decision.labels import Labels, as_labels
from bayespp.decision.losses import Loss
from bayespp.decision.rules import Bayes, Minimax, NeymanPearson, Rule
from bayespp.decision.strategies import ClassStrategy
from bayespp.errors import DataError, SpecError, listing
from bayespp.support import Array
from bayespp.support.limits import Limit
from bayespp.tables import Label

type Priors = Mapping[Label, float]

CURVE_POINTS = Limit(5_000, "sets of class priors", "Call solve at the priors that matter.")


class KnownClasses:
    """Each class maps to p(x | class): a probability table, or a SciPy distribution of one number.

    A table is a dict or Series by value, or a list, whose values are 0, 1, 2...

    >>> known = KnownClasses({"fair": {"heads": 0.5, "tails": 0.5}, "trick": {"heads": 1}})
    >>> float(known.posterior("heads", {"fair": 0.5, "trick": 0.5})["trick"].round(3))
    0.667
    """

    def __init__(self, likelihoods: Mapping[Label, Any]) -> None:
        if not isinstance(likelihoods, Mapping) or len(likelihoods) < 2:
            raise SpecError(
                "KnownClasses takes a dict of two or more classes, each with a probability table "
                "or a SciPy distribution."
            )
        self.classes = tuple(likelihoods)
        found = [class_likelihood(label, given) for label, given in likelihoods.items()]
        tables = [each for each in found if isinstance(each, Discrete)]
        densities = [each for each in found if isinstance(each, Continuous)]
        if tables and densities:
            raise SpecError(
                "A probability cannot be weighed against a density. Make every class discrete, "
                "or every class continuous."
            )
        lengths = {len(p) for p in likelihoods.values() if isinstance(p, list | tuple | np.ndarray)}
        if len(lengths) > 1:
            raise SpecError(
                f"The lists have {listing(sorted(lengths))} probabilities. Give each class one "
                "for every value, or use dicts."
            )
        self._space = FiniteSpace(tables) if tables else RealLine(densities)
        self._values = {value for each in tables for value in each.values}

    def __repr__(self) -> str:
        over = f"{len(self._values):,} values" if self._values else "a line"
        return f"<KnownClasses: {listing(self.classes)}, over {over}>"

    def posterior(self, x: Any, class_priors: Priors) -> Any:
        """p(class | x): a Series for one value, or a DataFrame with a row for each of several."""
        # A table's values may be tuples.
        several = pd.api.types.is_list_like(x) and not (isinstance(x, tuple) and x in self._values)
        values = pd.Index(list(x) if several else [x], name="x", tupleize_cols=False)
        with np.errstate(divide="ignore"):
            logs = self._space.log_likelihoods(values) + np.log(self._priors(class_priors))
        if (impossible := ~np.isfinite(logs.max(axis=1))).any():
            raise DataError(
                f"No class with a prior above zero gives x = {listing(values[impossible])}, so "
                "there is no posterior. Check the value against the likelihoods."
            )
        table = pd.DataFrame(softmax(logs, axis=1), values, list(self.classes))
        return table if several else table.iloc[0]

    def conditional_risks(self, x: Any, loss: Loss, class_priors: Priors) -> Any:
        """Each action's expected loss given x, in the shape of `posterior`."""
        solver = self._solver(loss)
        costs = pd.DataFrame(solver.costs.T, list(self.classes), list(solver.labels.actions))
        return self.posterior(x, class_priors) @ costs

    def risk_curve(self, loss: Loss) -> pd.DataFrame:
        """The Bayes `risk` and each `risk[CLASS]`, over a grid of each `prior[CLASS]`.

        The grid is in hundredths for two classes, and in tenths for more.
        """
        solver, count = self._solver(loss), len(self.classes)
        steps = 100 if count == 2 else 10
        CURVE_POINTS.check(comb(steps + count - 1, steps), f"The risk curve of {count} classes")
        dividers = np.array(list(combinations(range(steps + count - 1), count - 1)))
        priors = (np.diff(dividers, prepend=-1, append=steps + count - 1) - 1) / steps
        risks = np.array([solver.reply(each) for each in priors])
        return pd.DataFrame(
            {f"prior[{label}]": priors[:, at] for at, label in enumerate(self.classes)}
            | {"risk": np.vecdot(priors, risks)}
            | {f"risk[{label}]": risks[:, at] for at, label in enumerate(self.classes)}
        )

    def solve(
        self, loss: Loss, rule: Rule | None = None, class_priors: Priors | None = None
    ) -> KnownSolution:
        """The best rule under `Bayes` (the default), `Minimax` or `NeymanPearson`."""
        solver, rule = self._solver(loss), Bayes() if rule is None else rule
        (lottery, priors, gap), labels = self._found(solver, rule, class_priors), solver.labels
        rates, costs = solver.rates(lottery), solver.costs
        class_risks = (rates * costs).sum(axis=0)
        cheapest = costs == costs.min(axis=0)
        mistakes = ~cheapest & cheapest.any(axis=1, keepdims=True)
        regions = self._space.regions(lottery)
        # A minimax lottery mixes rules that all tie at the least favourable priors.
        mixed_by_nature = isinstance(rule, Minimax) and len(lottery) > 1
        stakes = solver.stakes(priors) if mixed_by_nature else mean_stakes(lottery)
        return KnownSolution(
            rule=rule,
            risk=float(priors @ class_risks),
            class_risks=labels.by_class(class_risks),
            class_priors=labels.by_class(priors),
            regions=regions.assign(action=as_labels(regions["action"].to_numpy(), labels.actions)),
            action_rates=pd.DataFrame(rates, list(labels.actions), list(self.classes)),
            threshold=float(ratio_threshold(stakes)) if costs.shape == (2, 2) else None,
            probability_of_mistake=float((rates * mistakes).sum(axis=0) @ priors),
            regret=max(float(priors @ (class_risks - solver.reply(priors))), 0.0),
            duality_gap=float(gap),
        )

    def _found(self, solver: Solver, rule: Rule, class_priors: Priors | None) -> Found:
        if type(rule) is Bayes:
            return solver.bayes(self._priors(class_priors))
        if type(rule) is NeymanPearson:
            return solver.neyman_pearson(rule, self._priors(class_priors))
        if type(rule) is not Minimax:
            raise SpecError(
                f"KnownClasses solves Bayes(), Minimax() or NeymanPearson(), not {rule!r}."
            )
        if class_priors is not None:
            raise SpecError(
                "Minimax treats the class priors as unknown. Give it bounds, not class_priors."
            )
        return solver.minimax(rule)

    def _solver(self, loss: Loss) -> Solver:
        loss = ClassStrategy.untuned(loss, Bayes(), self.classes).loss
        if loss.columns:
            raise SpecError(
                f"The costs use {listing(loss.columns)}, but known distributions have no table. "
                "Give the costs as numbers."
            )
        [costs] = loss.matrix(self.classes, {})
        if not np.isfinite(costs).all():
            raise SpecError(f"{loss!r} has a cost that is not finite. Give a finite number.")
        return Solver(self._space, costs, Labels(loss.action_labels(self.classes), self.classes))

    def _priors(self, given: Priors | None) -> Array:
        if given is None:
            raise SpecError(
                f"This needs class_priors: a rate for each of {listing(self.classes)}. "
                "If they are unknown, solve with Minimax()."
            )
        rates = given.to_dict() if isinstance(given, pd.Series) else given
        return Labels((), self.classes).class_priors(rates)
