"""How a table's rows hang together: in groups, or in time."""

from bayespp.models.dependence.rows import TOO_EARLY, Dependence
