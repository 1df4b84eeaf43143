"""Writing a report without harm to any other file."""

import secrets
from os import PathLike
from pathlib import Path

from bquantal.core import checks
from bquantal.core.errors import InputError

# As the template writes it, within the first lines.
_MARK = b'<meta name="generator" content="bquantal report'


def checked_path(path: str | PathLike[str]) -> Path:
    """Where a report may go: a new file, an empty one or an earlier report."""
    checks.require(isinstance(path, str | PathLike), "path", path, "give the name of a file")
    target = Path(path).expanduser().resolve()
    if target.exists() and not _is_replaceable(target):
        raise InputError(
            f"{path} exists and is not a bquantal report, so it is never overwritten.",
            advice="Choose another name.",
        )
    is_html = Path(path).suffix.lower() in (".html", ".htm")
    rule = "it must end in .html. For a PDF, print that page from a browser"
    checks.require(is_html, "The report's name", str(path), rule)
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no such folder.")
    return target


def _is_replaceable(target: Path) -> bool:
    if not target.is_file():
        return False
    with target.open("rb") as file:
        start = file.read(512)
    return not start or _MARK in start


def save(html: str, path: str | PathLike[str]) -> None:
    """The file has either the whole new page or what it had before."""
    # Checked again, as the page may have taken minutes.
    target = checked_path(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.write_bytes(html.encode(errors="backslashreplace"))
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)
