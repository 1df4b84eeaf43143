"""What a report was made from, and the code that makes it again."""

import hashlib
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from bquantal import __version__
from bquantal.analysis.inference_data import StoredPosterior, is_posterior
from bquantal.core.calls import Call, digest_of
from bquantal.core.code import Code, as_code
from bquantal.core.data import Data
from bquantal.core.errors import BquantalError
from bquantal.core.source import Source
from bquantal.lab.experiment import Experiment
from bquantal.reading import read
from bquantal.reports import replay
from bquantal.reports.page import Block, Facts, Listing, Section, Text
from bquantal.reports.script import Script

_OF_NUMBERS = "the data's numbers"
_LIBRARIES = {"JAX": "jax", "NumPy": "numpy", "SciPy": "scipy"}


class Recipe(NamedTuple):
    """The `script` defines `result`. The `digest` is the SHA-256 of what `hashed` names."""

    script: Script
    digest: str
    hashed: str
    source: Source | None = None
    remark: str = ""

    @property
    def file_name(self) -> str:
        return Path(self.source.path).name if self.source and self.source.path else ""


def recipe_of(result: Any) -> Recipe:
    if isinstance(result, Experiment):
        return _of_test(result)
    if is_posterior(result):
        stored = StoredPosterior.of(result)
        call = Call.from_json(stored.attrs["call"]) if "call" in stored.attrs else None
        data = None if call else stored.data(0)
        return _of_analysis(call, stored.source, data)
    call = getattr(result, "call", None)
    if isinstance(getattr(result, "data", None), Data):
        data = call.arguments["data"] if call else result.data
        return _of_analysis(call, data.source, data)
    script = Script()
    script.assign_result(call)
    settings = script.lines[-1] if call else repr(result)
    return Recipe(script, hashlib.sha256(settings.encode()).hexdigest(), "the settings")


def _of_test(test: Experiment) -> Recipe:
    if test.path is None:
        return Recipe(replay.entered_again(test), digest_of(test.data), _OF_NUMBERS)
    digest = replay.journal_digest(test)
    source = Source(_from_here(test.path), sha256=digest)
    return Recipe(replay.opened(test, str(source.path)), digest, "the journal", source)


def _from_here(path: Path) -> str:
    """So that the code still works once the folder has been sent to someone else."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _of_analysis(call: Call | None, source: Source | None, data: Data | None) -> Recipe:
    """`data` are None if the call has been written, and so has their digest."""
    script, digest = Script(), digest_of(data) if data is not None else str(call and call.digest)
    is_from_file = bool(source and source.path and source.sha256)
    remark = _change_since_reading(source, digest) if source and is_from_file else ""
    if call is None:
        script.assign_result(None)
        return Recipe(script, digest, _OF_NUMBERS, source, remark)
    arguments = dict(call.arguments)
    if source and is_from_file and not remark:
        script.call("data = bq.read", source.path, **source.options)
        digest, hashed = str(source.sha256), "the file"
    else:
        if data is not None and data.origin and call.function == "fit":
            arguments = replay.without_origin(arguments)
        script.assign("data", as_code(arguments["data"], "data"))
        hashed = _OF_NUMBERS
    script.assign_result(call._replace(arguments=arguments | {"data": Code("data")}))
    return Recipe(script, digest, hashed, source, remark)


def _change_since_reading(source: Source, digest: str) -> str:
    """Why reading the file would not give these data; empty if it would."""
    try:
        again = read(str(source.path), **source.options)
    except BquantalError:
        change = "The file can no longer be read as it was"
    else:
        if again.source and again.source.sha256 != source.sha256:
            change = "The file has changed since it was read"
        elif digest_of(again) != digest:
            change = "The data were chosen from those of the file, or changed, after reading"
        else:
            return ""
    return f"{change}. Its SHA-256 at the time of reading was {source.sha256}."


def section(recipe: Recipe, path: str, options: dict[str, Any], command: str | None) -> Section:
    script, source = recipe.script, recipe.source
    script.call("bq.report", Code("result"), path, **options)
    versions = ", ".join(f"{name} {metadata.version(key)}" for name, key in _LIBRARIES.items())
    facts = [("Input", source.path)] if source and source.path else []
    facts += [
        (f"SHA-256 of {recipe.hashed}", recipe.digest),
        ("Software", f"bquantal {__version__}, with {versions}"),
    ]
    blocks: list[Block] = [Facts(facts)]
    blocks += [Text(recipe.remark, "caution")] * bool(recipe.remark)
    if command:
        blocks += [Text("This command makes the report again:"), Listing(command)]
    else:
        given = f", once you have defined {', '.join(script.needs)}" * bool(script.needs)
        blocks += [Text(f"This Python code makes the report again{given}:"), Listing(str(script))]
    return Section("Reproducing this report", blocks)
