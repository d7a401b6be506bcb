"""A pool with more weights than there are rows is sampled in the space of those rows.

Its prior is the same in every direction, so its weights z can be turned until all but as many as
the rows leave eta alone. With X' = Q R, the rows see only a = Q'z, through R'. The rest keep their
prior, and are drawn afterwards.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.linalg import qr

from bayespp.models.regression.builder import RegressionProblem
from bayespp.support import Array


@dataclass(frozen=True)
class RowSpace:
    problem: RegressionProblem  # with fewer columns, so fit only for the array samplers
    bases: dict[str, Array]  # Q, by the pool's variable

    @classmethod
    def of(cls, problem: RegressionProblem) -> Self:
        sets, matrices, bases = list(problem.model.sets), list(problem.matrices), {}
        for at in range(len(sets)):
            pool, rows = sets[at], len(problem.rows)
            matrix = matrices[pool.predictor]
            is_wide = pool.kind == "pooled" and len(pool.columns) > rows and not pool.signs
            if not is_wide or pool.columns[0] >= matrix.shape[1]:  # group effects stay sparse
                continue
            bases[pool.variable], triangle = qr(matrix[:, pool.columns].T, mode="economic")
            kept, dropped = np.split(pool.columns, [rows])
            matrix = matrix.copy()
            matrix[:, kept] = triangle.T
            matrices[pool.predictor] = np.delete(matrix, dropped, axis=1)
            sets[at] = replace(pool, columns=kept)
            sets = [
                replace(each, columns=each.columns - np.sort(dropped).searchsorted(each.columns))
                if each.predictor == pool.predictor
                else each
                for each in sets
            ]
        if not bases:
            return cls(problem, bases)
        return cls(
            replace(problem, model=replace(problem.model, sets=tuple(sets)), matrices=matrices),
            bases,
        )

    def widened(self, variables: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Each variable is (chain, draw, columns), and then outputs if there are several."""
        found = dict(variables)
        for name, basis in self.bases.items():
            seen = np.moveaxis(variables[name], 2, -1)
            prior = rng.standard_normal((*seen.shape[:-1], len(basis)))
            prior += np.tensordot(seen - np.tensordot(prior, basis, 1), basis.T, 1)
            found[name] = np.moveaxis(prior, -1, 2)
        return found
