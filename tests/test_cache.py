"""What is kept between processes is found again, and is never stale."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logit

import bquantal as bq
from bquantal.core.cache import folder as cache_folder
from bquantal.core.cache import keys
from bquantal.core.cache.folder import Folder
from bquantal.core.cache.results import lasting
from bquantal.core.compiling import compiled, release_programs
from bquantal.core.evaluation import host_quantiles
from bquantal.core.packing import ByValue, PackedTree
from bquantal.simulation.calibration import calibration

DEVICE = jax.local_devices()[0]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BQUANTAL_CACHE", str(tmp_path / "cache"))
    return Folder.of_user()


@pytest.fixture
def work():
    """The steps that JAX takes from now on."""
    steps = []

    def listen(event, *_, **__):
        steps.append(event.rpartition("/")[2])

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield steps
    jax.monitoring.unregister_event_duration_listener(listen)


def as_a_new_process_would():
    release_programs()
    assert host_quantiles(bq.as_link("logit"), 0.9) == pytest.approx(logit(0.9), rel=1e-14)


def key_of(*arguments):
    return keys.of_own_call(PackedTree.pack(arguments, np).layout, DEVICE)


def test_our_own_program_is_loaded_without_a_trace(folder, work):
    as_a_new_process_would()
    assert "backend_compile_duration" in work
    work.clear()
    as_a_new_process_would()
    assert not work


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(folder, work, damage):
    as_a_new_process_would()
    for path in folder.path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    as_a_new_process_would()
    work.clear()
    as_a_new_process_would()
    assert not work


def test_a_users_function_is_keyed_on_what_it_computes(folder, work):
    def scaled(number, table):
        return compiled(lambda x: number * jnp.asarray(table)[x])(np.int32(700))

    table = np.arange(1000.0)
    assert (scaled(1.0, table), scaled(2.0, table), scaled(2.0, -table)) == (700, 1400, -1400)
    work.clear()
    assert scaled(2.0, table) == 1400
    assert "backend_compile_duration" not in work


def test_programs_that_read_different_arguments_or_constants_are_told_apart(folder):
    tables = np.arange(2000.0), -np.arange(2000.0)

    def picked(which):
        of_arguments = compiled(lambda *given: 2 * given[which])(*tables)[1]
        both = jax.jit(lambda x: [x * table for table in tables])
        of_constants = compiled(lambda x: both(x)[which])(2.0)[1]
        return of_arguments, of_constants

    assert (picked(0), picked(1)) == ((2, 2), (-2, -2))


def test_a_users_own_derivative_is_part_of_the_key(folder):
    def slope(stated):
        function = jax.custom_jvp(lambda x: x)
        function.defjvp(lambda x, dx: (x[0], stated * dx[0]))
        return compiled(lambda x: jax.grad(function)(x))(1.0)

    assert (slope(3.0), slope(4.0)) == (3, 4)


def test_a_program_that_calls_python_is_not_saved(folder):
    def calling(function):
        return compiled(lambda x: jax.pure_callback(function, x, x))(np.float32(1))

    assert (calling(np.negative), calling(np.square)) == (-1, 1)
    assert not list(folder.path.iterdir())


def test_only_our_own_code_is_known_by_name():
    class Mine(bq.designs.Neyer):
        pass

    guess = {"location": 1, "scale": 1}
    named = [
        key_of(bq.designs.Neyer(**guess, **settings))
        for settings in ({}, {"link": "logit"}, {"log": True}, {"link": "cloglog"})
    ]
    assert None not in named
    assert len(set(named)) == 4
    assert key_of(bq.designs.Neyer(location=5, scale=2)) == named[0]
    own_link = bq.Link(jax.nn.log_sigmoid, lambda z: jax.nn.log_sigmoid(-z), "logit")
    for theirs in (Mine(**guess), own_link, own_link.traced(), lambda x: x, jnp.sin):
        assert key_of(theirs) is None


def test_flags_and_versions_are_part_of_the_key(monkeypatch):
    found = {key_of(1.0)}
    with jax.default_matmul_precision("bfloat16"):
        found.add(key_of(1.0))
    monkeypatch.setenv("XLA_FLAGS", "--xla_cpu_enable_fast_math=true")
    found.add(key_of(1.0))
    monkeypatch.setattr(keys, "_versions", lambda name: "0")
    monkeypatch.setattr(keys, "_installation", keys._installation.__wrapped__)
    assert len(found | {key_of(1.0)}) == 4


def test_changed_source_takes_effect_even_beside_jaxs_own_cache(tmp_path):
    copy = shutil.copytree(Path(bq.__file__).parent, tmp_path / "bquantal")
    script = """if True:
        import sys, bquantal as bq
        from bquantal.core import evaluation
        if sys.argv[1:]:
            with open(evaluation.__file__, "a") as file:
                file.write(sys.argv[1])
        print(evaluation.host_quantiles(bq.as_link("logit"), 0.5))
    """
    variables = os.environ | {
        "BQUANTAL_CACHE": str(tmp_path / "ours"),
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "theirs"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }

    def answer(*edit):
        command = [sys.executable, "-c", script, *edit]
        return float(subprocess.check_output(command, cwd=copy.parent, env=variables))

    assert answer() == 0
    shutil.rmtree(tmp_path / "ours")
    assert (answer(), answer()) == (0, 0)
    # This process runs the old code after the edit, and must not save it as the new.
    assert answer("@compiled\ndef _quantiles(link, p):\n    return p + 7\n") == 0
    assert answer() == 7.5


def test_a_result_is_kept_by_the_values_of_its_arguments(folder, monkeypatch):
    kept = lasting(calibration._call)
    asked = [ByValue((host_quantiles, bq.as_link("logit"), p)) for p in (0.1, 0.9)]
    first = [kept(each) for each in asked]
    np.testing.assert_allclose(first, logit([0.1, 0.9]))
    monkeypatch.setattr("bquantal.core.evaluation.in_pieces", None)
    assert [kept(each) for each in asked] == first


@pytest.mark.parametrize("where", ["off", "0", "a file/cache"])
def test_without_a_folder_it_is_only_slower(tmp_path, monkeypatch, where):
    monkeypatch.chdir(tmp_path)
    Path("a file").touch()
    monkeypatch.setenv("BQUANTAL_CACHE", where)
    as_a_new_process_would()
    assert os.listdir() == ["a file"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has access lists instead")
def test_nothing_is_loaded_that_others_could_have_written(folder):
    folder.save("key", 1)
    assert [path.stat().st_mode & 0o077 for path in (folder.path, folder.path / "key")] == [0, 0]
    (folder.path / "key").chmod(0o666)
    assert folder.load("key") is None
    folder.path.chmod(0o777)
    assert Folder.of_user() is None


def test_the_least_recently_used_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache_folder, "MAX_BYTES", 10_000)
    (beside := folder.path.parent / "notes.txt").write_bytes(bytes(20_000))
    for number in range(20):
        folder.save(str(number), bytes(1000))
        os.utime(folder.path / str(number), (number, number))
        assert folder.load("0")
    assert {path.name for path in folder.path.iterdir()} == {"0", *map(str, range(12, 20))}
    assert beside.exists()


def test_readers_never_see_half_of_an_entry(folder):
    def write_and_read(number):
        folder.save("key", bytes([number]) * 200_000)
        return len(set(folder.load("key")))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, range(100))) == {1}
