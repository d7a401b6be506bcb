"""Terms to a matrix."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product
from typing import Literal

import numpy as np
from scipy import sparse

from bayespp.models.design.bases import Basis, CosineBasis, Dummies, MissingIndicator, Polynomial
from bayespp.models.design.columns import Values
from bayespp.support import Array, Record, namespace

SPARSE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Term(Record):
    """The row-by-row product of its bases. Its role says which prior its weights get.

    A smooth has its own scale, and an offset no weight. A treatment's effect is not shrunk. Its
    interactions share a scale, as do the products that the automatic model selects.
    """

    bases: tuple[Basis, ...]
    role: Literal[
        "weight", "smooth", "offset", "effect", "interaction", "confounding", "product"
    ] = "weight"

    @property
    def label(self) -> str:
        return ":".join(basis.label for basis in self.bases)

    @property
    def names(self) -> list[str]:
        return [":".join(parts) for parts in product(*(basis.names for basis in self.bases))]

    @property
    def width(self) -> int:
        return math.prod(len(basis.names) for basis in self.bases)

    def matrix(self, values: Values) -> Array:
        return reduce(_row_product, (basis.matrix(values) for basis in self.bases))

    def contains(self, other: "Term") -> bool:
        """Whether `other` is a lower-order part of this term, as x is of x:z and of s(x)."""
        match self.bases, other.bases:
            case [CosineBasis() as cosines], [Polynomial() as line]:
                return cosines.ranks.key == line.key
        return {basis.label for basis in other.bases} < {basis.label for basis in self.bases}


@dataclass(frozen=True, eq=False)
class GroupTerm(Record):
    """One effect per level of a group column, times `slope - pivot` if there is a slope."""

    label: str
    key: str
    levels: tuple[str, ...]
    slope: Polynomial | None = None
    pivot: float = 0.0

    @property
    def width(self) -> int:
        return len(self.levels)

    def multiplier(self, values: Values) -> Array:
        if self.slope is None:
            return namespace(codes := values[self.key]).ones(codes.shape)
        return self.slope.matrix(values)[:, 0] - self.pivot


@dataclass(frozen=True, eq=False)
class Design(Record):
    """The design matrix is [1, terms...] @ transform.

    `transform` standardises. The same matrix takes coefficients of the standardised columns to
    weights in the data's own units.
    """

    terms: tuple[Term, ...]
    transform: Array
    groups: tuple[GroupTerm, ...] = ()

    @property
    def names(self) -> list[str]:
        """Of the columns after the intercept."""
        return [name for term in self.terms for name in term.names]

    @property
    def width(self) -> int:
        return len(self.transform)

    @cached_property
    def spans(self) -> dict[Term, range]:
        """Where each term's coefficients are."""
        return _spans(self.terms, 1)

    @cached_property
    def group_spans(self) -> dict[GroupTerm, range]:
        return _spans(self.groups, self.width)

    def matrix(self, values: Values, rows: int) -> Array:
        raw = np.ones((rows, self.width), order="F")
        for term, span in self.spans.items():
            raw[:, span.start : span.stop] = term.matrix(values)
        return raw @ self._multiplier

    @cached_property
    def _multiplier(self) -> Array | sparse.csr_array:
        """A wide `transform` is mostly zeros, since each term is scaled by itself."""
        is_sparse = np.count_nonzero(self.transform) < SPARSE_SHARE * self.transform.size
        return sparse.csr_array(self.transform) if is_sparse else self.transform


def standardise(
    terms: Sequence[Term], values: Values, counts: Array, raw: Collection[Term], intercept: bool
) -> tuple[Array, Array]:
    """The transform under which independent, equal priors suit any units, origins and labels.

    Each term is scaled, and cleared of its lower-order terms. Terms in `raw` have priors in the
    data's own units, so they are only centred. Returns the transform and the training matrix.
    """
    spans, width = _spans(terms, 1), 1 + sum(term.width for term in terms)
    shares = counts / counts.sum()
    transform, matrix = np.eye(width), np.ones((len(counts), width), order="F")
    for term, span in spans.items():
        own = slice(span.start, span.stop)
        parts = [basis.matrix(values) for basis in term.bases]
        columns = reduce(_row_product, parts)
        if term not in raw:
            roots = (b.root(m, shares, intercept) for b, m in zip(term.bases, parts, strict=True))
            transform[own, own] = reduce(np.kron, roots)
            columns = columns @ transform[own, own]
        if intercept:
            transform[0, own] = -shares @ columns
            columns = columns + transform[0, own]
        is_compound = (len(term.bases) > 1 or term.role == "smooth") and term not in raw
        inner = [t for t in terms if t not in raw and term.contains(t)] if is_compound else []
        if lower := [position for each in inner for position in spans[each]]:
            weighted = np.sqrt(shares)[:, None]
            overlap = np.linalg.lstsq(matrix[:, lower] * weighted, columns * weighted, 1e-9)[0]
            transform[:, own] -= transform[:, lower] @ overlap
            columns = columns - matrix[:, lower] @ overlap
        if term not in raw and not all(
            isinstance(basis, Dummies | MissingIndicator) for basis in term.bases
        ):
            wanted = np.prod([len(b.fills) for b in term.bases if isinstance(b, Polynomial)])
            size = np.sqrt((shares @ columns**2).sum() / wanted)
            if size > 1e-6:  # otherwise the lower-order terms already span this one
                transform[:, own] /= size
                columns = columns / size
        matrix[:, own] = columns
    return transform, matrix


def _spans[T: (Term, GroupTerm)](terms: Sequence[T], first: int) -> dict[T, range]:
    starts = accumulate((term.width for term in terms), initial=first)
    return {term: range(*ends) for term, ends in zip(terms, pairwise(starts), strict=True)}


def _row_product(left: Array, right: Array) -> Array:
    shape = left.shape[0], left.shape[1] * right.shape[1]
    return (left[:, :, None] * right[:, None, :]).reshape(shape)
