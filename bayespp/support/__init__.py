"""Small helpers that every layer uses, and that know nothing of statistics."""

from bayespp.support.arguments import number, whole_number
from bayespp.support.memory import remembered
from bayespp.support.parallel import ahead, cores, serial_blas, slices, stop_if_abandoned, threaded
from bayespp.support.products import LARGEST_SINGLE_SUM, tiled_product
from bayespp.support.progress import Advance, task
from bayespp.support.sketch import Sketch, may_be_rounded, row_hashes
from bayespp.support.types import Array, Record, namespace
