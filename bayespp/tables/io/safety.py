"""Outputs appear whole or not at all, and never in place of an input."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bayespp.errors import DataError, DiskError

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the `with` statement finishes."""
    target = Path(os.path.realpath(path))  # write through a link, rather than replace it
    temporary = target.parent / f".{secrets.token_hex(6)}.partial{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise DataError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        temporary.touch(exist_ok=False)
        if target.exists():  # a private file stays private, also while it is being written
            temporary.chmod(target.stat().st_mode | 0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except BrokenPipeError:
        raise  # about standard output, not about this file
    except DiskError as error:  # from a writer that was handed the temporary path
        raise DiskError(str(error).replace(str(temporary), str(path))) from None
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise (DiskError if error.errno in _DISK_FAULTS else DataError)(
            f"Cannot write {path}: {cause}. Check that its folder exists, is writable and has "
            "room. Any earlier file of that name is unchanged."
        ) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def refuse_overwrite(
    outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None]
) -> None:
    """Refuse an output that is an input under any name, or lies inside an input folder."""
    existing = [source for source in inputs if source is not None and os.path.exists(source)]
    for output in filter(None, outputs):
        target = Path(os.path.realpath(output))
        for place in filter(os.path.exists, [target, *target.parents]):
            for source in filter(place.samefile, existing):
                relation = "would overwrite" if place == target else "lies inside"
                raise DataError(
                    f"The output {output} {relation} the input {source}. Write it elsewhere."
                )
