"""Where an expression breaks, read from its form: it is smooth until a switch changes sign."""

import ast
import math
from collections.abc import Iterator
from itertools import combinations, islice
from typing import NamedTuple

from bayespp.errors import SpecError
from bayespp.support.expression import Expression

MOST_CUTS, MOST_PAIRS = 12, 100


class Switches(NamedTuple):
    """Inner ones come first, so each is smooth between the roots of those before it."""

    of_outcome: list[Expression]
    of_action: list[Expression]  # the risk itself may break at their roots
    is_complete: bool  # whether changes of sign are sure to show every break in the outcome


def switches_of(loss: Expression) -> Switches:
    try:
        return _read(loss.tree)
    except (RecursionError, SpecError):  # too long or too deep to take apart
        return Switches([], [], False)


def _read(tree: ast.expr) -> Switches:
    found: dict[frozenset[str], Expression] = {}
    pairs = list(islice(_pairs(tree), MOST_PAIRS))
    is_complete, steps = len(pairs) < MOST_PAIRS, []
    for left, right, is_sharp in pairs:
        switch = ast.BinOp(left, ast.Sub(), right)
        key = frozenset(map(ast.unparse, (left, right)))
        if is_sharp and _uses(switch, "outcome") > 1:
            is_complete &= _degrees(switch)[0] <= 1  # else two roots could hide in one panel
        if key in found or not (_uses(switch, "outcome") or _uses(switch, "action")):
            continue
        found[key] = own = Expression(ast.unparse(switch))
        if "outcome" not in own.columns or any(map(_can_drop_outcome, ast.walk(switch))):
            steps.append(own)
    cuts = [each for each in found.values() if "outcome" in each.columns]
    return Switches(cuts[:MOST_CUTS], steps, is_complete and len(cuts) <= MOST_CUTS)


def _pairs(tree: ast.expr) -> Iterator[tuple[ast.expr, ast.expr, bool]]:
    """The two sides of each switch, and whether they meet in a jump or a kink."""
    nodes, zero = list(ast.walk(tree)), ast.Constant(0)
    in_switch = {inner for node in nodes for side in _sides(node) for inner in ast.walk(side)}
    in_bump: set[ast.AST] = set()
    for node in nodes:
        match node:
            case ast.Call(ast.Name("exp"), [inner]) | ast.BinOp(_, ast.Div(), inner):
                in_bump.update(ast.walk(inner))
    for node in reversed(nodes):
        yield from ((left, right, True) for left, right in combinations(_sides(node), 2))
        match node:
            case ast.BinOp(base, ast.Pow(), ast.Constant(int(power))):
                # A narrow band or bump lies around a square's turning point.
                is_fixed = node in in_bump and not _uses(base, "action")
                if power % 2 == 0 and (node in in_switch or is_fixed):
                    yield base, zero, True
            case (
                ast.Call(ast.Name("sqrt" | "log" | "log2" | "log10"), [inner])
                | ast.BinOp(_, ast.Div(), inner)
                | ast.BinOp(inner, ast.Pow())
            ):
                yield inner, zero, False


def _sides(node: ast.AST) -> list[ast.expr]:
    """A node jumps or kinks where two of these meet."""
    match node:
        case ast.Compare(left, _, [right]):
            return [left, right]
        case ast.Call(ast.Name("min" | "max"), arguments):
            return arguments
        case ast.Call(ast.Name("abs"), [ast.BinOp(left, ast.Sub(), right)]):
            return [left, right]
        case ast.Call(ast.Name("abs"), [inner]):
            return [inner, ast.Constant(0)]
        case ast.Call(ast.Name("where"), [test, *_]) if not _uses(test, "outcome"):
            return [] if isinstance(test, ast.Compare) else [test, ast.Constant(0)]
    return []


def _can_drop_outcome(node: ast.AST) -> bool:
    """As `min(action, outcome)` does, which is the action alone for all high outcomes."""
    match node:
        case ast.Call(ast.Name("min" | "max" | "where"), arguments):
            return any(_uses(a, "action") and not _uses(a, "outcome") for a in arguments)
    return False


def _uses(node: ast.AST, name: str) -> int:
    return sum(getattr(n, "id", getattr(n, "value", None)) == name for n in ast.walk(node))


def _degrees(node: ast.expr) -> tuple[float, float]:
    """Of its numerator and denominator in the outcome, between the roots of inner switches."""
    if isinstance(node, ast.Compare) or not _uses(node, "outcome"):
        return 0, 0
    match node:
        case ast.Name() | ast.Call(ast.Name("col")):
            return 1, 0
        case ast.UnaryOp(_, inner):
            return _degrees(inner)
        case ast.Call(ast.Name("abs" | "min" | "max" | "where"), arguments):
            above, below = zip(*map(_degrees, arguments), strict=True)
            return max(above), max(below)
        case ast.BinOp(left, sign, right) if not isinstance(sign, ast.Pow):
            (a, b), (c, d) = _degrees(left), _degrees(right)
            if isinstance(sign, ast.Div):
                return a + d, b + c
            return a + c if isinstance(sign, ast.Mult) else max(a + d, c + b), b + d
    return math.inf, math.inf
