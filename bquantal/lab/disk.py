"""Locking a journal and flushing it to disk, which each operating system does its own way."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Literal, cast

import portalocker
from portalocker import LockFlags

from bquantal.core.errors import JournalError

LOCK_SECONDS = 10.0
_POLLING_SECONDS = 0.005


@contextmanager
def locked(path: Path, mode: Literal["rb", "r+b"]) -> Iterator[FileIO]:
    """The open file, unbuffered. Any failure of the file or of its lock is a JournalError."""
    # On Windows a shared lock needs pywin32, so readers take turns there.
    is_shared = mode == "rb" and sys.platform != "win32"
    flags = (LockFlags.SHARED if is_shared else LockFlags.EXCLUSIVE) | LockFlags.NON_BLOCKING
    lock = portalocker.Lock(path, mode, LOCK_SECONDS, _POLLING_SECONDS, flags=flags, buffering=0)
    outcome = "" if mode == "rb" else " Nothing was recorded."
    try:
        with lock as file:
            yield cast(FileIO, file)
    except portalocker.AlreadyLocked as error:
        cause = f"another program has kept it locked for {LOCK_SECONDS:g} seconds"
        raise JournalError(f"Cannot use {path}: {cause}.{outcome}") from error
    except portalocker.LockException as error:
        raise JournalError(f"Cannot lock {path}: {error.strerror or error}.{outcome}") from error
    except OSError as error:
        raise JournalError(f"Cannot use {path}: {error.strerror or error}.{outcome}") from error


def sync(descriptor: int) -> None:
    """Return once what was written would survive a power cut."""
    if sys.platform == "darwin":
        import fcntl

        # There, fsync stops at the drive's cache. Network volumes may have nothing stronger.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    """So that a new file's name survives too. Windows cannot open a folder, and others may not."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                sync(descriptor)
            finally:
                os.close(descriptor)
