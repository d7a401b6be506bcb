"""A model to draws from its posterior, and ArviZ's verdict on them."""

from bayespp.inference.diagnostics import MOST_DIVERGENT, Diagnostics, diagnose
from bayespp.inference.draws import (
    as_dataset,
    diverging_in,
    flattened,
    pooled,
    posterior_of,
    sampler_of,
)
from bayespp.inference.nuts import ATTEMPTS, Nuts
from bayespp.inference.settings import Run, Settings
