"""What "best" means. A new rule is one file here and one entry in `RULES`."""

from bayespp.decision.rules.base import Bayes, Cases, Labels, RandomisedRule, Rule
from bayespp.decision.rules.capacity import Capacity
from bayespp.decision.rules.cvar import CVaR
from bayespp.decision.rules.minimax import Minimax
from bayespp.decision.rules.neyman_pearson import NeymanPearson

# By their names in a problem file.
RULES: dict[str, type[Rule]] = {
    "bayes": Bayes,
    "minimax": Minimax,
    "neyman_pearson": NeymanPearson,
    "capacity": Capacity,
    "cvar": CVaR,
}

__all__ = [
    "RULES",
    "Bayes",
    "CVaR",
    "Capacity",
    "Cases",
    "Labels",
    "Minimax",
    "NeymanPearson",
    "RandomisedRule",
    "Rule",
]
