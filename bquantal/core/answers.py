"""The words in which people give a go/no-go result."""

import re
from typing import Any

_ANSWERS = {
    **dict.fromkeys(["1", "y", "yes", "true", "go", "response", "fire", "dead"], 1),
    **dict.fromkeys(["0", "n", "no", "false", "nogo", "noresponse", "nofire", "alive"], 0),
}


def plain(word: Any) -> str:
    text = str(word).strip().casefold().removesuffix(".0")
    return re.sub(r"(?<=[a-z])[\s_\-\u2010-\u2014]+", "", text)


def answer(word: Any) -> int | None:
    """1, 0, or None for a word such as "pass", which could mean either."""
    return _ANSWERS.get(plain(word))
