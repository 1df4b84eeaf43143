"""Which column holds what."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from bquantal.core.errors import InputError

_NAMES = {
    "level": """level levels dose doses dosage conc concentration velocity speed stress load
        stimulus intensity height voltage current pressure energy force contrast temperature x""",
    "responses": """responses response responded responders responding dead deaths died killed
        affected failures failed fail fired penetrations penetrated penetration hits correct
        successes events result outcome go y r""",
    "trials": "trials n total tested exposed treated subjects specimens size shots",
    "group": """group sex strain species treatment compound chemical drug material lot batch
        population""",
    "misses": "alive survived survivors surviving live unaffected misses passed pass passes",
}
NAMES = {role: set(names.split()) for role, names in _NAMES.items()}
# These name a column only when they stand alone: "n dead" is not the number of trials.
_WEAK = {"x", "y", "r", "n", "go", "size", "total"}
_SHARE = re.compile(r"%|\b(percent\w*|pct|perc|prop\w*|frac\w*|rate|ratio|share|prob\w*)\b")
_SURE_LEVELS = {"level", "dose", "conc", "concentration"}
_INCIDENTAL = {"rep", "replicate", "note", "notes", "comment", "comments", "operator", "date"}
_OTHER_FATES = {"moribund", "missing", "lost", "escaped"}
_FREQUENCY = {"count", "counts", "freq", "frequency", "number", "num"}


def words(name: Any) -> list[str]:
    """The words of a heading, without its unit."""
    bare = re.sub(r"\(.*?\)|\[.*?\]", " ", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", str(name)))
    return re.findall(r"[^\W_]+", bare.casefold())


def is_share(name: Any) -> bool:
    return bool(_SHARE.search(str(name).casefold().replace("_", " ")))


def candidates(header: Sequence[Any], role: str, given: Any = None) -> list[int]:
    """The columns that could play a role: by the name given, else a whole name, else one word."""
    if given is not None:
        exact = [i for i, name in enumerate(header) if name == given]
        return exact or [i for i, name in enumerate(header) if _plain(name) == _plain(given)]
    usable = {
        i: words(name)
        for i, name in enumerate(header)
        if role in ("level", "group") or not is_share(name)
    }
    whole = [i for i, parts in usable.items() if len(parts) == 1 and parts[0] in NAMES[role]]
    # "Temperature" beside "Drop height" does not settle which is the level; "Dose" does.
    if whole and (role != "level" or any(usable[i][0] in _SURE_LEVELS for i in whole)):
        return whole
    others = set().union(*(names for other, names in NAMES.items() if other != role)) - _WEAK
    negations = {"not", "non", "un"} if role == "responses" else set()
    own = NAMES[role] - _WEAK | ({"total", "size"} if role == "trials" else set())
    return [
        i
        for i, parts in usable.items()
        if i in whole
        or (own & set(parts) and not (others | negations) & set(parts) and not _denies(header[i]))
    ]


def _denies(name: Any) -> bool:
    """ "No response" may count the opposite of "No. responses"."""
    return bool(re.match(r"\s*no[\s_-]+(?!of\b)", str(name).casefold()))


def is_vague(name: Any) -> bool:
    return bool({"size", "shots", "specimens", "subjects"} & set(words(name)))


def is_incidental(name: Any) -> bool:
    return bool(_INCIDENTAL & set(words(name)))


def is_tally(name: Any) -> bool:
    """Whether a column restates the outcome, as the survivors or a percentage do."""
    return is_share(name) or bool(candidates([name], "misses") or candidates([name], "responses"))


def is_header(cells: Sequence[Any], given: Mapping[str, Any]) -> bool:
    level, responses = (candidates(cells, role, given[role]) for role in ("level", "responses"))
    return bool(level and responses and level != responses)


def assign(header: Sequence[Any], given: Mapping[str, Any]) -> dict[str, int]:
    """Each role's column. A role given as False has none."""
    chosen: dict[str, int] = {}
    shown = [name for name in header if name != ""]
    for role in sorted(NAMES, key=lambda role: given.get(role) is None):
        name = given.get(role)
        if name is False or (role == "misses" and given["trials"] is not None):
            continue
        # If the user counts survivors as the response, the dead are the misses.
        reversed_ = role == "misses" and chosen["responses"] in candidates(header, "misses")
        found = [
            i
            for i in candidates(header, "responses" if reversed_ else role, name)
            if i not in chosen.values()
        ]
        if len(found) > 1 and role == "misses" and "trials" in chosen:
            continue
        if len(found) > 1:
            option = "trials" if role == "misses" else role
            names = [header[i] for i in found]
            advice = f"Choose with {option}=."
            if len(set(names)) == 1:
                advice = "Put blocks that lie side by side under one another, or rename them."
            raise InputError(f"Columns {names} could each hold the {role}. {advice}")
        if found:
            chosen[role] = found[0]
        elif name is not None:
            raise InputError(f"There is no column {name!r} for the {role}; there are {shown}.")
        elif role in ("level", "responses"):
            shares = [name for name in shown if is_share(name)] if role == "responses" else []
            hint = f" {shares[0]!r} holds shares, but counts are needed." if shares else ""
            raise InputError(
                f"Found no column for the {role} among {shown}.{hint} Name it with {role}=."
            )
    _require_clear_meaning(header, given, chosen)
    return chosen


def _require_clear_meaning(
    header: Sequence[Any], given: Mapping[str, Any], chosen: dict[str, int]
) -> None:
    responses = header[chosen["responses"]]
    if is_share(responses):
        raise InputError(
            f"{responses!r} holds shares or percentages. Give counts of responses and of trials."
        )
    passes = [name for name in header if {"pass", "passed", "passes"} & set(words(name))]
    if given["responses"] is None and passes and passes != [responses]:
        raise InputError(
            f"Either {passes[0]!r} or {responses!r} could be the response. Choose with responses=."
        )
    others = [name for name in header if _OTHER_FATES & set(words(name))]
    if "misses" in chosen and "trials" not in chosen and others:
        raise InputError(
            f"It is open whether {others[0]!r} counts as tested. Add a column of totals."
        )
    if given["trials"] is None and not {"trials", "misses"} & set(chosen):
        for i, name in enumerate(header):
            if i not in chosen.values() and len(words(name)) == 1 and words(name)[0] in _FREQUENCY:
                raise InputError(
                    f"Column {name!r} may count specimens. Pass trials={name!r} if it is the "
                    "number tested, or trials=False if each row is one specimen."
                )


def _plain(name: Any) -> str:
    return " ".join(str(name).split()).casefold()
