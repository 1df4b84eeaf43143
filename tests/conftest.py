import gc
import os
from contextlib import contextmanager
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from bquantal.core import compiling

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ.setdefault("MPLBACKEND", "agg")

# Tracing makes millions of objects, and the default would keep scanning them.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_compiles = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, fun_name="", **__: "jaxpr_to_mlir" in event and _compiles.append(fun_name)
)


def _counting_loads(function, *args, program_for=compiling.program_for):
    """A program from the cache counts too, or what a test sees would depend on those before it."""
    before = len(_compiles)
    program = program_for(function, *args)
    if len(_compiles) == before:
        _compiles.append(function.__name__)
    return program


compiling.program_for = _counting_loads


def pytest_collection_modifyitems(items):
    """The slowest file goes first, or one worker would be left to finish it alone."""
    items.sort(key=lambda item: not item.get_closest_marker("manual"))


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Modules and subprocesses share compiled code, and the user's own cache is left alone."""
    base = tmp_path_factory.getbasetemp()
    of_all_workers = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ.setdefault("BQUANTAL_CACHE", str(of_all_workers / "cache"))


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data sets and reference values, which lies beside the repository."""
    if not SHARED.is_dir():
        if os.environ.get("BQUANTAL_REQUIRE_SHARED"):
            pytest.fail(f"{SHARED} is missing")
        pytest.skip("the reference data in ../shared are not here")
    return SHARED


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    """For code that writes files and draws figures as a user's would."""
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compiles():
    """The name of each function compiled so far."""
    return _compiles


@pytest.fixture
def no_compile():
    @contextmanager
    def watch():
        before = len(_compiles)
        yield
        assert not _compiles[before:], "something was compiled"

    return watch


@pytest.fixture(scope="module", autouse=True)
def release_compiled_code():
    """Thousands of live executables would exhaust the process's memory maps."""
    yield
    if len(_compiles) > 500:
        compiling.release_programs()
        jax.clear_caches()
        _compiles.clear()
