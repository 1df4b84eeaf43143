"""An append-only JSON Lines file that loses no acknowledged line."""

import json
import os
import re
import warnings
import zlib
from datetime import datetime
from io import FileIO
from pathlib import Path
from typing import Any

from bquantal import __version__
from bquantal.core.errors import JournalError
from bquantal.lab import disk

type Event = dict[str, Any]

FORMAT, VERSION = "bquantal-journal", 2
MAX_BYTES = 200_000_000


class Journal:
    """Each line carries its number and a checksum, so that damage cannot pass for data."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self.lines = 0
        # The file's last bytes as this writer knows them, and how many of those are a torn line.
        self._tail_start, self._tail, self._torn = 0, b"", 0

    @classmethod
    def create(cls, path: str | os.PathLike[str], events: list[Event]) -> Journal:
        journal = cls(path)
        try:
            journal.path.touch(exist_ok=False)
        except FileExistsError:
            raise JournalError(
                f"{path} already exists, and is never overwritten. Open it to go on with that "
                "test, or choose another name."
            ) from None
        except OSError as error:
            raise JournalError(f"Cannot create {path}: {error.strerror}.") from error
        try:
            journal.append([{"format": FORMAT, "version": VERSION, **events[0]}, *events[1:]])
        except BaseException:
            journal.path.unlink()
            raise
        disk.sync_folder(journal.path.parent)
        return journal

    def read(self) -> list[Event]:
        """Every event. A last line cut short was never acknowledged, and is passed over."""
        with disk.locked(self.path, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_BYTES:
                raise JournalError(
                    f"{self.path} is larger than a journal may be ({MAX_BYTES:,} bytes)."
                )
            content = file.readall()
        *lines, last = content.split(b"\n")
        # An editor may have added blank lines, which hold nothing.
        filled = [line for line in lines if line.strip()]
        events = [self._decoded(line, number) for number, line in enumerate(filled, 1)]
        torn = len(last) if last.strip() else 0
        if re.search(rb'"crc": "[0-9a-f]{8}"}', last):
            # The line is whole but for its end, so it may have been acknowledged.
            events.append(self._decoded(last, len(events) + 1))
            torn = 0
        if not events:
            raise JournalError(f"{self.path} is not a bquantal journal: line 1 is not complete.")
        if torn:
            warnings.warn(
                f"The last line of {self.path} was cut short, so its entry was never recorded. "
                "If it was a run, enter it again.",
                stacklevel=3,
            )
        self._tail = lines[-1] + b"\n" + last if lines else last
        self.lines, self._tail_start, self._torn = len(events), len(content) - len(self._tail), torn
        return events

    def append(self, events: list[Event]) -> None:
        """Return once the events are on disk. A failure leaves the earlier lines only."""
        text = b"".join(_encoded(event, self.lines + i) for i, event in enumerate(events, 1))
        with disk.locked(self.path, "r+b") as file:
            self._require_unchanged(file)
            kept = self._tail[: len(self._tail) - self._torn]
            text = text if not kept or kept.endswith(b"\n") else b"\n" + text
            end = self._tail_start + len(kept)
            try:
                if self._torn:
                    file.truncate(end)
                    self._tail, self._torn = kept, 0
                file.seek(end)
                while (written := file.tell() - end) < len(text):
                    os.write(file.fileno(), text[written:])
                disk.sync(file.fileno())
            except BaseException:
                file.truncate(end)
                raise
            self.lines, self._tail_start, self._tail = self.lines + len(events), end, text

    def require_current(self) -> None:
        with disk.locked(self.path, "rb") as file:
            self._require_unchanged(file)

    def _require_unchanged(self, file: FileIO) -> None:
        file.seek(self._tail_start)
        if file.readall() != self._tail:
            raise JournalError(
                f"{self.path} was changed by another writer. Nothing was recorded; open it again."
            )

    def _decoded(self, line: bytes, number: int) -> Event:
        try:
            event = dict(json.loads(line))
        except ValueError, TypeError:
            event = {}
        if number == 1 and event.get("format") != FORMAT:
            raise JournalError(f"{self.path} is not a bquantal journal, or line 1 is damaged.")
        if number == 1 and event.get("version") not in range(1, VERSION + 1):
            raise JournalError(
                f"{self.path} has format version {event.get('version')} in line 1; this release "
                f"reads versions up to {VERSION}. Upgrade bquantal."
            )
        if event.pop("crc", None) != _checksum(event) or event.get("line") != number:
            raise JournalError(
                f"{self.path} is damaged: line {number} was changed, or a line before it is "
                "missing. The file is untouched."
            )
        return event


def is_journal(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return Path(path).suffix == ".jsonl" or FORMAT.encode() in file.read(60)


def stamped(event: Event, line: int, note: str) -> Event:
    """With its number, the time, any note and the version of bquantal."""
    time = datetime.now().astimezone().isoformat(timespec="seconds")
    noted = {"note": str(note)} if note else {}
    return {"line": line, **event, "time": time, **noted, "software": __version__}


def _checksum(event: Event) -> str:
    return f"{zlib.crc32(json.dumps(event, sort_keys=True).encode()):08x}"


def _encoded(event: Event, number: int) -> bytes:
    event = {"line": number, **event}
    text = json.dumps({**event, "crc": _checksum(event)}, ensure_ascii=False, allow_nan=False)
    return text.encode(errors="backslashreplace") + b"\n"
