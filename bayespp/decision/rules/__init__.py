"""What "best" means. A new rule is a file here, an entry in `RULES` and a storage tag."""

from bayespp.decision.rules.base import Bayes, Rule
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

__all__ = ["RULES", "Bayes", "CVaR", "Capacity", "Minimax", "NeymanPearson", "Rule"]
