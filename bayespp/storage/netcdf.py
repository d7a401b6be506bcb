"""NetCDF bytes to plain arrays.

On damaged bytes HDF5 can spin for ever, crash or take all memory. So bytes that no seal vouches
for are read by a child process, which runs this file under limits and imports nothing of bayespp.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np

type Variables = dict[str, tuple[tuple[str, ...], Any]]  # by name: dimensions and values
type Contents = tuple[dict[str, str], dict[str, Variables]]  # attributes, and groups by name

STARTED = b"started\n"
LEAST_SECONDS, BYTES_PER_SECOND = 2, 5_000_000  # of processor time, which a busy machine spares
LEAST_MEMORY, MEMORY_PER_BYTE = 2**29, 30
PATIENCE = 15  # seconds on the clock for each of the processor's, where that cannot be limited


def read(content: bytes) -> Contents:
    import h5netcdf

    with h5netcdf.File(BytesIO(content), "r", decode_vlen_strings=True) as file:
        groups = {
            name: {key: (each.dimensions, _values(each)) for key, each in group.variables.items()}
            for name, group in file.groups.items()
        }
        return {name: str(value) for name, value in file.attrs.items()}, groups


def read_apart(content: bytes) -> Contents:
    """The same, in a child process. A program that cannot start one has to read it itself."""
    if getattr(sys, "frozen", False) or not sys.executable:
        return read(content)
    path = os.pathsep.join(map(str, sys.path))
    try:
        child = subprocess.run(
            [sys.executable, "-P", __file__],
            input=content,
            capture_output=True,
            timeout=PATIENCE * _seconds(content),
            env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
        )
    except OSError:
        return read(content)
    _, started, output = child.stdout.partition(STARTED)
    if not started:
        return read(content)
    child.check_returncode()
    stream = BytesIO(output)
    attributes, layout = json.loads(stream.readline())
    return attributes, {
        name: {key: (tuple(dims), np.load(stream)) for key, dims in group.items()}
        for name, group in layout.items()
    }


def _values(variable: Any) -> Any:
    values = np.asarray(variable[...])
    if "dtype" in variable.attrs:  # xarray's mark on booleans, which NetCDF lacks
        return values.astype(bool)
    return values.astype(str) if values.dtype == object else values


def _seconds(content: bytes) -> int:
    return LEAST_SECONDS + len(content) // BYTES_PER_SECOND


def _limit_this_process(content: bytes) -> None:
    if sys.platform == "win32":
        return
    import resource

    for kind, most in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_CPU, int(time.process_time()) + 1 + _seconds(content)),
        (resource.RLIMIT_DATA, LEAST_MEMORY + MEMORY_PER_BYTE * len(content)),
    ):
        with suppress(ValueError, OSError):  # there is a lower limit already
            resource.setrlimit(kind, (most, most))


def _serve() -> None:
    import h5netcdf  # noqa: F401  # a failure to import it is not the file's fault

    content, stream = sys.stdin.buffer.read(), BytesIO()
    os.write(sys.stdout.fileno(), STARTED)
    _limit_this_process(content)
    attributes, groups = read(content)
    layout = {name: {key: each[0] for key, each in group.items()} for name, group in groups.items()}
    stream.write(json.dumps([attributes, layout]).encode() + b"\n")
    for group in groups.values():
        for _, values in group.values():
            np.save(stream, values, allow_pickle=False)
    sys.stdout.buffer.write(stream.getbuffer())


if __name__ == "__main__":
    _serve()
