"""What a heading suggests about its column."""

import re
from collections.abc import Sequence

from bquantal.core.source import LevelLabel
from bquantal.core.spelling import normal


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


_USUAL = {
    "level": vocabulary("""level levels dose doses dosage conc concentration velocity speed stress
        load stimulus intensity height voltage volts current amps pressure energy force contrast
        temperature copies dilution x"""),
    "responses": vocabulary("""responses response responded responders responding dead deaths died
        killed affected failures failed fail fired penetrations penetrated penetration hits correct
        successes events result outcome go y r"""),
    "trials": vocabulary("trials n total tested exposed treated subjects specimens shots"),
    "group": vocabulary("""group sex strain species treatment compound chemical drug material lot
        batch population"""),
    "misses": vocabulary("""alive survived survivors surviving live unaffected misses passed pass
        passes negative negatives incorrect"""),
}
_CREATURES = vocabulary("mice rats larvae insects bees mosquitoes daphnids organisms individuals")
# These count only where no column has a usual name.
_RARER = {
    "level": vocabulary("""size length depth distance gap quantity sq amplitude duration coherence
        luminance snr volt vel temp age"""),
    "responses": vocabulary("""positive positives pos detected detections detects hit mortality
        effect accuracy corr resp infected immobile immobilised immobilized fire fires failure
        success death incidence cq ct"""),
    "trials": vocabulary("size replicates wells animals") | _CREATURES,
}
# These name a column only when they stand alone: "n dead" is not the number of trials.
_ALONE = vocabulary("x y r n go fire") | _CREATURES
_NEGATIONS = vocabulary("not non un")
_SURE_LEVELS = vocabulary("level dose conc concentration")
_LOGARITHMS = vocabulary("log ln")
_SHARE = re.compile(r"%|\b(percent\w*|pct|perc|prop\w*|frac\w*|rate|ratio|share|prob\w*|logit)\b")
# pandas and R save the second column called "n" as "n.1".
_NOT_WORDS = re.compile(
    r"^trials(_\d+)?\.(?=\w)|\(.*?\)|\[.*?\]|(?i:(/|per)[ _]?reaction)|(?<=[^\W\d])\.\d+$"
)
# As in keyResp, nCorrect and Dead48.
_JOINTS = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=^n)(?=[A-Z][a-z])|(?<=[A-Za-z]{3})(?=\d)")
_UNIT = re.compile(r"(.*\S)\s*(?:\((.+)\)|\[(.+)\])")

# Words for a column that plays no role, though its heading may have a role's word too.
_ABOUT_A_ROLE = vocabulary("idx index id unit units step time rt date")
REPLICATES = vocabulary("rep reps replicate replicates replication repeat repetition")
REMARKS = vocabulary("note notes comment comments remark remarks")
INCIDENTAL = (
    REPLICATES
    | REMARKS
    | vocabulary("""operator
    technician tech analyst tester initials date day timestamp run block session plate well tank
    vial jar dish cage cup beaker bottle tube shot trial specimen index idx""")
)
VALID = vocabulary("""valid validity fair include included accept accepted acceptable usable use
    keep ok good qc""")
INVALID = vocabulary("""invalid unfair exclude excluded exclusion omit omitted reject rejected
    discard discarded outlier void bad flag flagged aborted ignore""")
ACCURACY = vocabulary("corr acc accuracy")
PRACTICE = vocabulary("practice practise prac training warmup")
# What these tell apart has its own curve, however the rows are mixed.
OWN_CURVES = vocabulary("subject subj participant observer target gene fluor analyte")
OTHER_FATES = vocabulary("moribund missing lost escaped invalid excluded")
FREQUENCIES = vocabulary("count counts freq frequency number num")
AFTER_EFFECTS = vocabulary("rt reaction latency cycles residual exit confidence cq ct")
CONDITIONS = vocabulary("temperature temp age")
AIMS = vocabulary("aim aimed target nominal planned intended")
VAGUE_TRIALS = vocabulary("size shots specimens subjects replicates")
MAYBE_SHARES = vocabulary("mortality effect accuracy incidence")
READINGS = vocabulary("cq ct")
_FILLERS = vocabulary("no n num number of total at after h hr hrs hours d day days not non un")
_OF_OUTCOMES = (
    _USUAL["responses"] - _ALONE
    | _RARER["responses"]
    | _USUAL["misses"]
    | vocabulary("""percent percentage pct perc prop proportion frac fraction rate ratio share prob
        probability probit logit corrected observed expected empirical fitted survival""")
)


def words(name: str) -> list[str]:
    """The words of a heading, without its unit or the name of PsychoPy's default loop."""
    return re.findall(r"[^\W_]+", _JOINTS.sub(" ", _NOT_WORDS.sub(" ", normal(name))).casefold())


def has(name: str, wanted: frozenset[str]) -> bool:
    return not wanted.isdisjoint(words(name))


def label(name: str) -> LevelLabel:
    """ "Velocity (m/s)" has a name and a unit, but "log10(dose)" is all name."""
    parts = _UNIT.fullmatch(" ".join(name.split()))
    if not parts or re.fullmatch(r"log\d*|ln", parts[1], re.IGNORECASE):
        return LevelLabel(" ".join(name.split()))
    return LevelLabel(parts[1], parts[2] or parts[3])


def is_share(name: str) -> bool:
    return bool(_SHARE.search(name.casefold().replace("_", " ")))


def named(header: Sequence[str], given: str) -> list[int]:
    """The columns that the user means: exactly, else in any case, else without their unit."""
    for form in (str, _plain, lambda name: _plain(label(name).name)):
        wanted = given if form is str else _plain(given)
        if found := [i for i, name in enumerate(header) if form(name) == wanted]:
            return found
    return []


def suggests(name: str, role: str, rarer: bool = False) -> bool:
    parts = set(words(name))
    own = _RARER.get(role, frozenset()) if rarer else _USUAL[role]
    if parts & _ABOUT_A_ROLE or (role not in ("level", "group") and is_share(name)):
        return False
    if len(parts) == 1:
        return parts <= own
    if role == "level" and parts & AFTER_EFFECTS:
        return False
    # "No response" may count the opposite of "No. responses".
    if role == "responses" and (parts & _NEGATIONS or re.match(r"(?i)\s*no[\s_-]+(?!of\b)", name)):
        return False
    if role == "misses" and parts & _NEGATIONS:
        return bool(parts & (_USUAL["responses"] | _RARER["responses"]))
    if "size" in parts and (role == "trials") != bool(parts & {"sample", "group"}):
        return False
    if role == "trials" and parts & _RARER["responses"]:
        return False
    others = frozenset().union(*(each for other, each in _USUAL.items() if other != role))
    return bool(parts & own - _ALONE) and not parts & others - _ALONE - {"total"}


def candidates(header: Sequence[str], role: str) -> list[int]:
    """The columns that could play a role. A whole heading counts before one word of a heading."""
    found = [i for i, name in enumerate(header) if suggests(name, role)]
    found = found or [i for i, name in enumerate(header) if suggests(name, role, rarer=True)]
    whole = [i for i in found if len(words(header[i])) == 1]
    # "Temperature" beside "Drop height" does not settle which is the level; "Dose" does.
    if role == "level":
        found = [i for i in found if not has(header[i], _LOGARITHMS)] or found
        return [i for i in whole if has(header[i], _SURE_LEVELS)] or found
    return whole or found


def negates(name: str, other: str) -> bool:
    """As "No go" does "Go". "No. dead" is a number."""
    parts = re.fullmatch(r"(?:not?|non|un)[\s_-]*(.+)", _plain(name))
    return parts is not None and words(parts[1]) == words(other)


def is_outcome(name: str) -> bool:
    """Whether a column holds something that followed the test, as survivors or a percentage do."""
    parts = {word for word in words(name) if not word[0].isdigit()} - _FILLERS
    return has(name, AFTER_EFFECTS) or (parts <= _OF_OUTCOMES if parts else is_share(name))


def _plain(name: str) -> str:
    return " ".join(normal(name).split()).casefold()
