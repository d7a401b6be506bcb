"""The array type shared by every layer."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
