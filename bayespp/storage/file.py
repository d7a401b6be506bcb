"""The saved file: NetCDF holding draws, arrays, and one JSON specification."""

import hashlib
import json
from io import BytesIO
from pathlib import Path
from typing import Any

import h5netcdf
import numpy as np
import xarray as xr

from bayespp.errors import DataError
from bayespp.storage.schema import LaterReleaseError, decode, encode
from bayespp.storage.upgrade import FORMAT, upgraded
from bayespp.support import Array
from bayespp.tables import atomic_path


def save(path: str | Path, contents: dict[str, Any], posterior: xr.Dataset) -> None:
    arrays: list[Array] = []
    specification = json.dumps(
        {"format": FORMAT} | {key: encode(value, arrays) for key, value in contents.items()}
    )
    state = xr.Dataset(
        {
            f"array{number}": ([f"array{number}_dim_{axis}" for axis in range(array.ndim)], array)
            for number, array in enumerate(arrays)
        }
    )
    root = xr.Dataset(
        attrs={"bayespp": specification, "checksum": _checksum(specification, posterior, arrays)}
    )
    for array in state.values():
        array.encoding["zlib"] = array.size > 1000
    with atomic_path(path) as temporary:
        temporary.write_bytes(_netcdf({"/": root, "posterior": posterior, "state": state}))


def load(path: str | Path) -> tuple[dict[str, Any], xr.Dataset]:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    try:
        tree = xr.load_datatree(BytesIO(content), engine="h5netcdf", phony_dims="access")
        text = tree.attrs["bayespp"]
        specification = upgraded(json.loads(text))
        arrays = [
            tree["state"][f"array{number}"].to_numpy()
            for number in range(len(tree["state"].data_vars))
        ]
        posterior = tree["posterior"].to_dataset()
        if tree.attrs["checksum"] != _checksum(text, posterior, arrays):
            raise ValueError
        return {key: decode(value, arrays) for key, value in specification.items()}, posterior
    except LaterReleaseError as unknown:
        raise DataError(
            f"{path} was saved by a later release of bayespp: it {unknown} that this one cannot "
            "read. Upgrade bayespp."
        ) from None
    except Exception as error:  # HDF5, JSON and each record fail in ways of their own
        raise DataError(
            f"{path} is not a file saved by bayespp, or has been cut short or altered. "
            "Copy it again, or save the policy again."
        ) from error


def _netcdf(groups: dict[str, xr.Dataset]) -> bytes:
    """Built in memory, because HDF5 does not recover from a disk that fills under it."""
    content = BytesIO()
    # Not `to_netcdf`, which fails to lock a buffer while a Dask client is open.
    with h5netcdf.File(content, "w") as file:
        for name, group in groups.items():
            group.dump_to_store(xr.backends.H5NetCDFStore(file, name, mode="w"))
    return content.getvalue()


def _checksum(specification: str, posterior: xr.Dataset, arrays: list[Array]) -> str:
    """A flipped bit in a weight would otherwise change decisions silently."""
    digest = hashlib.sha256(specification.encode())
    for array in [*(posterior[name].to_numpy() for name in sorted(map(str, posterior))), *arrays]:
        digest.update(np.ascontiguousarray(array, "<f8"))
    return digest.hexdigest()
