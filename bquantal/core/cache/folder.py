"""The cache's files. Whatever goes wrong with them costs time, and never an answer."""

import hashlib
import os
import pickle
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

VARIABLE = "BQUANTAL_CACHE"
MAX_BYTES = 2**29
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Folder(NamedTuple):
    """Pickled values by key. Loading one runs code, so only the user may be able to write here."""

    path: Path

    @classmethod
    def of_user(cls) -> Folder | None:
        """None if the cache is turned off, cannot be made, or is open to other users."""
        chosen = os.environ.get(VARIABLE, "")
        if chosen.lower() in ("off", "0"):
            return None
        try:
            root = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("bquantal")
            # A folder of our own, so that making room deletes nothing else.
            path = root.absolute() / "bquantal-programs"
            path.mkdir(0o700, parents=True, exist_ok=True)
            return cls(path) if _is_private(path.stat()) else None
        except OSError, RuntimeError:
            return None

    def load(self, key: str) -> Any:
        """None for an entry that is missing or damaged."""
        try:
            with (self.path / key).open("rb") as file:
                is_private = _is_private(os.fstat(file.fileno()))
                checksum, content = file.read(_CHECKSUM_BYTES), file.read()
        except OSError:
            return None
        if not is_private or checksum != _checksum(key, content):
            return None
        with suppress(OSError):
            os.utime(self.path / key)
        return pickle.loads(content)

    def save(self, key: str, value: Any) -> None:
        content = pickle.dumps(value)
        if len(content) > MAX_BYTES // 8:
            return
        with suppress(OSError):
            with tempfile.NamedTemporaryFile(dir=self.path, delete=False) as file:
                file.write(_checksum(key, content) + content)
            os.replace(file.name, self.path / key)
        self._make_room()

    def _make_room(self) -> None:
        """Delete what was used longest ago, down to the limit."""
        entries, total = [], 0
        with suppress(OSError), os.scandir(self.path) as files:
            for file in files:
                # Another process may be deleting too.
                with suppress(OSError):
                    entries.append((file.stat().st_mtime, file.stat().st_size, file.path))
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > MAX_BYTES:
                with suppress(OSError):
                    os.unlink(path)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def _is_private(status: os.stat_result) -> bool:
    # Windows has no such bits, and keeps the user's own folders private by their access lists.
    return os.name == "nt" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)
