"""Stepwise least squares over products of steps and lines, over plain arrays.

It follows MARS (Friedman, Annals of Statistics 19, 1991): a new product is an old one times a
further factor. Histograms score every such product roughly, and the best few are scored exactly.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayespp.support import Array, stop_if_abandoned

LINE = -1
MOST_FACTORS = 3  # besides those of the columns that are `favoured`
ROUNDS, SHORTLIST, ADDED_AT_ONCE = 14, 80, 8
PENALTY = 1.7  # in squared errors, for each log of the number of factors on offer
FACTOR_PENALTY = 0.15  # its growth with each further factor
FEWEST_CASES = 8  # that a product tells apart


class Factor(NamedTuple):
    """A column's line; or whether its bin is at most `cut`, or if it has no order, equal to it."""

    column: int
    cut: int
    holds: bool = True


type Product = tuple[Factor, ...]


class Selection:
    """`bins` (columns, rows) count from 0, and `lines` are standardised, or else zero.

    Every model has the `fixed` columns (rows, any). A `favoured` factor is tried with each product.
    """

    def __init__(
        self,
        bins: Array,
        is_ordered: Array,
        lines: Array,
        weights: Array,
        fixed: Array,
        favoured: Sequence[Factor],
    ) -> None:
        self.bins, self.is_ordered, self.favoured = bins, is_ordered, favoured
        self.lines, self.sizes = lines.astype(np.float32), bins.max(axis=1) + 1
        self.starts = np.r_[0, self.sizes.cumsum()]
        places, ends = (
            (bins + self.starts[:-1, None]).T.ravel(),
            np.arange(0, bins.size + 1, len(bins)),
        )
        self.histogram = sparse.csc_array((np.ones(bins.size, np.float32), places, ends))
        self.roots = np.sqrt(weights)
        axes, sizes, _ = np.linalg.svd(fixed * self.roots[:, None], full_matrices=False)
        self.fixed = axes[:, sizes > 1e-6 * sizes[0]]
        self.moments: dict[Product, tuple[Array, Array]] = {}

    def chosen(self, y: Array, cases: float, most: int) -> list[Product]:
        """`cases` is the number that the rows stand for, and the sum of the weights."""
        y, products = y * self.roots, list[Product]()
        least_gain = PENALTY * np.log(4 * self.starts[-1]) / cases  # as a share of what is left
        matrix, inverse, errors = self._solved(products, y)
        for _ in range(ROUNDS):
            stop_if_abandoned()
            if errors @ errors <= 1e-12 * (y @ y):
                break
            tried = dict.fromkeys(tuple(sorted(p)) for p in self._candidates(products, errors))
            fresh = [each for each in tried if each and each not in products]
            room = min(ADDED_AT_ONCE, most - len(products))
            if not (
                fresh and (added := self._added(fresh, matrix, inverse, errors, least_gain, room))
            ):
                break
            matrix, inverse, errors = self._solved(products := products + added, y)
            kept = _pruned(products, inverse, matrix.T @ y, 0.9 * least_gain * (errors @ errors))
            if len(kept) < len(products):
                matrix, inverse, errors = self._solved(products := kept, y)
        return products

    def _matrix(self, products: Sequence[Product]) -> Array:
        """(rows, products), times the roots of the weights."""
        matrix = np.tile(self.roots, (len(products), 1))
        for own, product in zip(matrix, products, strict=True):
            for column, cut, holds in product:
                bins = self.bins[column]
                if cut == LINE:
                    own *= self.lines[column]
                else:
                    own *= (bins <= cut if self.is_ordered[column] else bins == cut) == holds
        return matrix.T

    def _solved(self, products: Sequence[Product], y: Array) -> tuple[Array, Array, Array]:
        matrix = np.hstack([self._matrix(products), self.fixed])
        squares = matrix.T @ matrix
        inverse = np.linalg.inv(squares + 1e-8 * np.diag(np.diag(squares)))
        return matrix, inverse, y - matrix @ (inverse @ (matrix.T @ y))

    def _candidates(self, products: list[Product], errors: Array) -> Iterator[Product]:
        favoured = {each.column for each in self.favoured}
        parents = [(), *((each,) for each in self.favoured)]
        for product in products:
            own = [each for each in product if each.column not in favoured]
            parents += [product] * (len(own) < MOST_FACTORS)
            if len(own) == len(product):
                yield from ((*product, each) for each in self.favoured)
            for at, factor in enumerate(product):
                parents.append(rest := product[:at] + product[at + 1 :])
                yield rest
                if factor.cut != LINE and self.is_ordered[factor.column]:
                    cuts = {factor.cut - 1, factor.cut + 1} - {-1}
                    yield from ((*rest, factor._replace(cut=cut)) for cut in sorted(cuts))
        yield from self._shortlist(list(dict.fromkeys(parents)), errors)

    def _shortlist(self, parents: list[Product], errors: Array) -> Iterator[Product]:
        """The best of each parent and column, judged as if the model held only that parent."""
        if new := [each for each in parents if each not in self.moments]:
            squares = np.ascontiguousarray(self._matrix(new) ** 2, np.float32)
            sums = self._sums(squares)
            means = sums / (squares.sum(axis=0) + 1e-9)
            spreads = np.vstack([sums[: self.starts[-1]], self.lines**2 @ squares]) - sums * means
            self.moments |= dict(zip(new, zip(means.T, spreads.T, strict=True), strict=True))
        means, spreads = np.transpose([self.moments[each] for each in parents], (1, 2, 0))
        terms = np.ascontiguousarray(self._matrix(parents) * errors[:, None], np.float32)
        scores = (self._sums(terms) - means * terms.sum(axis=0)) ** 2 / np.maximum(spreads, 1)
        scores *= spreads > FEWEST_CASES / 2
        of_steps, of_lines = np.split(scores, self.starts[-1:])
        best = np.vstack([np.maximum.reduceat(of_steps, self.starts[:-1]), of_lines])
        for place in np.argsort(-best.ravel(), kind="stable")[:SHORTLIST].tolist():
            column, parent = divmod(place, len(parents))
            if column >= len(self.bins):
                yield *parents[parent], Factor(column - len(self.bins), LINE)
            else:
                cut = int(of_steps[slice(*self.starts[column : column + 2]), parent].argmax())
                yield from ((*parents[parent], Factor(column, cut, way)) for way in (True, False))

    def _sums(self, terms: Array) -> Array:
        """Of `terms` (rows, any) times each step, and then times each line."""
        by_bin = (self.histogram @ terms).astype(float)
        running = by_bin.cumsum(axis=0)
        running -= (running - by_bin)[self.starts[:-1]].repeat(self.sizes, axis=0)
        is_ordered = self.is_ordered.repeat(self.sizes)[:, None]
        return np.vstack([np.where(is_ordered, running, by_bin), self.lines @ terms])

    def _added(
        self,
        products: list[Product],
        matrix: Array,
        inverse: Array,
        errors: Array,
        least_gain: float,
        room: int,
    ) -> list[Product]:
        """One at a time, each cleared of the model and of those added before it."""
        own = self._matrix(products)
        sizes, shared = np.einsum("rp,rp->p", own, own), matrix.T @ own
        weights, costs = inverse @ shared, _costs(products)
        new, slopes = sizes - np.einsum("mp,mp->p", weights, shared), errors @ own
        left, added, directions = (
            float(errors @ errors),
            list[Product](),
            np.empty((0, len(products))),
        )
        for _ in range(room):
            is_usable = new > np.maximum(1e-4 * sizes, FEWEST_CASES / 4)
            gains = slopes**2 / np.maximum(new, 1e-12) * (is_usable & (sizes >= FEWEST_CASES))
            best = int((gains / costs).argmax())
            if gains[best] <= least_gain * costs[best] * left:
                break
            overlap = (
                own[:, best] @ own - weights[:, best] @ shared - directions[:, best] @ directions
            )
            direction = overlap / np.sqrt(new[best])
            slopes = slopes - direction * slopes[best] / np.sqrt(new[best])
            new, left = new - direction**2, max(left - gains[best], 0)
            directions = np.vstack([directions, direction])
            added.append(products[best])
        return added


def _pruned(products: list[Product], inverse: Array, sums: Array, least: float) -> list[Product]:
    """Without those that the others have made needless. The fixed columns come last."""
    products, weights = list(products), inverse @ sums
    while products:
        losses = (weights**2 / np.diag(inverse))[: len(products)] / _costs(products)
        if losses[worst := int(losses.argmin())] >= least:
            break
        shares, kept = inverse[worst] / inverse[worst, worst], np.arange(len(weights)) != worst
        weights = (weights - shares * weights[worst])[kept]
        inverse = (inverse - np.outer(shares, inverse[worst]))[np.ix_(kept, kept)]
        del products[worst]
    return products


def _costs(products: Sequence[Product]) -> Array:
    return 1 + FACTOR_PENALTY * (np.array([len(each) for each in products]) - 1)
