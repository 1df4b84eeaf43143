"""Names that differ only in Unicode form or width are one name."""

import unicodedata
from typing import Any

import numpy as np


def normal(name: Any) -> Any:
    return unicodedata.normalize("NFKC", name) if isinstance(name, str) else name


def one_form(codes: np.ndarray, names: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Merge such names, given each row's place among them. A name with no twin stays as it is."""
    keys = names if "".join(map(str, names)).isascii() else list(map(normal, names))
    if len(set(keys)) == len(keys):
        return codes, names
    chosen: dict[Any, Any] = {}
    for key, name in zip(keys, names, strict=True):
        if key not in chosen or name == key:
            chosen[key] = name
    places = {key: place for place, key in enumerate(chosen)}
    return np.array([places[key] for key in keys])[codes], list(chosen.values())
