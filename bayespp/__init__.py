"""bayespp: from a table and what mistakes cost to the action of least expected loss."""

import lazy_loader

__version__ = "0.2.0"

# The names in __init__.pyi load on first use, so that `--help` is instant.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("plots", "sklearn")]
