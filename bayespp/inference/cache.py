"""Somewhere for PyTensor to keep compiled code, when the home folder is read-only."""

import atexit
import os
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path


def ensure_writable_cache() -> None:
    """PyTensor cannot be imported without a folder to write in, and reads its name only then."""
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if os.name == "nt" or "pytensor" in sys.modules or "compiledir" in flags + _settings_file():
        return
    if _is_writable(Path(os.path.expanduser("~/.pytensor"))):
        return
    with suppress(OSError):  # with nowhere to write, all that needs no PyMC still works
        folder = tempfile.mkdtemp(prefix="bayespp-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(folder)}".lstrip(",")
        os.environ.setdefault("NUMBA_CACHE_DIR", folder)


def _settings_file() -> str:
    text = ""
    for name in os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep):
        with suppress(OSError, ValueError):
            text += Path(os.path.expanduser(name)).read_text()
    return text


def _is_writable(folder: Path) -> bool:
    try:
        existing = next(each for each in (folder, *folder.parents) if each.exists())
        with tempfile.TemporaryFile(dir=existing):
            return True
    except OSError:
        return False
