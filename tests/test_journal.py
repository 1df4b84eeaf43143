import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import numpyro.distributions as dist
import portalocker
import pytest

import bquantal as bq
from bquantal.designs import RepeatedMLE, RobbinsMonro
from bquantal.lab import disk
from bquantal.lab.journal import Journal

DESIGN = RobbinsMonro(location=10, scale=1, limits=(0, None), resolution=0.1)
FIXTURE = Path(__file__).parent / "fixtures/version-1.jsonl"


@pytest.fixture
def path(tmp_path):
    test = bq.Experiment(DESIGN, tmp_path / "test.jsonl")
    for response in (0, 1, 1):
        test.tell(response)
    return test.path


def test_every_event_is_appended_and_replayed(tmp_path):
    path = tmp_path / "test.jsonl"
    test, sizes = bq.Experiment(DESIGN, path, data=bq.Data([9, 11], [1, 2], 3), seed=5), []
    steps = [
        lambda: test.tell(1, 9.73, note='café "5"\n=1+1'),
        lambda: test.tell(0),
        test.undo,
        lambda: test.no_test(note="misfire"),
        lambda: test.correct(2, response=1, level=9.1),
        lambda: test.switch(RepeatedMLE(scale=2, prior=bq.FakeData([8, 12], [0, 1]))),
        lambda: test.ask(3),
        lambda: test.tell(1),
    ]
    for step in steps:
        before = path.read_bytes()
        step()
        assert path.read_bytes().startswith(before)
        reopened = bq.Experiment.open(path)
        assert reopened.ask() == test.ask()
        assert reopened.data.to_frame().equals(test.data.to_frame())
        sizes.append(len(test))
    assert sizes == [7, 8, 7, 7, 7, 7, 7, 8]
    assert reopened.history(interval="profile").note[7] == 'café "5"\n=1+1'
    assert reopened.data.responses[:3].tolist() == [0, 1, 1]
    assert bq.read(path).level.tolist() == test.data.level.tolist()
    assert [json.loads(line)["line"] for line in path.read_text("utf-8").splitlines()] == [
        *range(1, 11)
    ]


def test_a_version_1_journal_opens_whole(tmp_path):
    test = bq.Experiment.open(shutil.copy(FIXTURE, tmp_path))
    assert test.data.to_frame().to_numpy()[:, :2].tolist() == [[9, 0], [11, 1], [9.7, 1], [10.4, 0]]
    assert (test.ask(), test.design.p, test.stop.half_width) == (9.3, 0.5, 0.5)


def test_a_stored_numpyro_prior_leads_to_the_same_levels(tmp_path):
    # Opening warns, and so fails here, if the replay ends at another level than the stored one.
    test = bq.Experiment.open(shutil.copy(FIXTURE.with_stem("version-1-prior"), tmp_path))
    assert (len(test), test.ask()) == (4, pytest.approx(10.2188002716))


@pytest.mark.parametrize(
    "prior",
    [bq.Belief({0.5: (8, 12), 0.9: (None, 15)}), {"location": dist.Normal(10, 2), "scale": 1.5}],
)
def test_priors_are_stored_as_data(prior, tmp_path):
    test = bq.Experiment(RobbinsMonro(p=0.7, prior=prior), tmp_path / "test.jsonl")
    assert bq.Experiment.open(test.path).design.fake.to_frame().equals(test.design.fake.to_frame())


def test_code_is_named_and_passed_again(tmp_path):
    link = bq.Link(jax.nn.log_sigmoid, lambda z: jax.nn.log_sigmoid(-z), name="mine")
    test = bq.Experiment(RobbinsMonro(location=0, scale=1, link=link), tmp_path / "test.jsonl")
    test.tell(1)
    with pytest.raises(bq.JournalError, match=r"'mine'.*link="):
        bq.Experiment.open(test.path)
    assert bq.Experiment.open(test.path, link=link).ask() == test.ask()
    with pytest.warns(UserWarning, match="code has changed"):
        bq.Experiment.open(test.path, link="probit")


def test_a_torn_last_line_is_survived_at_every_length(path):
    whole = path.read_bytes()
    start = whole.rindex(b"\n", 0, -1) + 1
    for end in [*range(start, len(whole), 17), len(whole) - 1]:
        path.write_bytes(whole[:end])
        kept = 3 if end == len(whole) - 1 else 2
        is_torn = end > start and kept == 2
        with pytest.warns(UserWarning, match="enter it again") if is_torn else nullcontext():
            test = bq.Experiment.open(path)
        assert (len(test), path.read_bytes()) == (kept, whole[:end])
        test.tell(0)
        assert len(bq.Experiment.open(path)) == kept + 1


@pytest.mark.parametrize(
    ("damage", "line"),
    [
        (lambda lines: [*lines[:2], b"garbage\n", lines[3]], 3),
        (lambda lines: [lines[0], *lines[2:]], 2),
        (lambda lines: [*lines[:3], lines[3].replace(b'"response": 1', b'"response": 0')], 4),
        (lambda lines: [lines[0].replace(b'"version": 2', b'"version": 3'), *lines[1:]], 1),
        (lambda lines: [*lines[:3], lines[3][:-1] + b"x"], 4),
        (lambda lines: [], 1),
    ],
)
def test_damage_is_refused_with_its_line(path, damage, line):
    content = b"".join(damage(path.read_bytes().splitlines(keepends=True)))
    path.write_bytes(content)
    with pytest.raises(bq.JournalError, match=f"line {line}"):
        bq.Experiment.open(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text + b"\n",
        lambda text: text + b" \n\n\t",
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n") + b"\r\n",
    ],
)
def test_a_journal_that_an_editor_saved_opens_and_goes_on(path, saved):
    path.write_bytes(saved(path.read_bytes()))
    bq.Experiment.open(path).tell(0)
    assert bq.read(path).responses.tolist() == [0, 1, 1, 0]


def test_a_lock_that_fails_is_a_journal_error(path, monkeypatch):
    test, before = bq.Experiment.open(path), path.read_bytes()
    monkeypatch.setattr(disk, "LOCK_SECONDS", 0.02)
    with disk.locked(path, "r+b"), pytest.raises(bq.JournalError, match="kept it locked"):
        test.tell(1)

    def without_locks(*_):
        raise portalocker.LockException(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(portalocker.portalocker, "lock", without_locks)
    with pytest.raises(bq.JournalError, match="No locks available"):
        test.tell(1)
    assert (len(test), path.read_bytes()) == (3, before)


def test_windows_needs_no_shared_lock_and_opens_no_folder(tmp_path, monkeypatch):
    kinds = []
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk, "os", SimpleNamespace(fsync=os.fsync))
    monkeypatch.setattr(portalocker.portalocker, "lock", lambda _, flags: kinds.append(flags))
    assert len(Journal.create(tmp_path / "test.jsonl", [{"event": "start"}]).read()) == 1
    assert kinds == [portalocker.LOCK_EX | portalocker.LOCK_NB] * 2


@pytest.mark.parametrize(
    ("failure", "calls"), [(0, ["full"]), (errno.ENOTSUP, ["full", "plain"]), (errno.EIO, ["full"])]
)
def test_macos_flushes_the_drives_cache(path, monkeypatch, failure, calls):
    test, made = bq.Experiment.open(path), []

    def fcntl(_, command):
        made.append(command)
        if failure:
            raise OSError(failure, os.strerror(failure))

    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=fcntl, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda _: made.append("plain"))
    with pytest.raises(bq.JournalError) if failure == errno.EIO else nullcontext():
        test.tell(1)
    assert (made, len(bq.read(path))) == (calls, 3 if failure == errno.EIO else 4)


def test_a_journal_is_never_overwritten(path):
    before = path.read_bytes()
    with pytest.raises(bq.JournalError, match="already exists"):
        bq.Experiment(DESIGN, path)
    assert path.read_bytes() == before


def test_a_stale_writer_can_do_nothing(path):
    first, second = bq.Experiment.open(path), bq.Experiment.open(path)
    first.tell(1)
    for action in (second.ask, second.undo, lambda: second.tell(0)):
        with pytest.raises(bq.JournalError, match="another writer"):
            action()
    assert (len(second), len(bq.Experiment.open(path))) == (3, 4)


def test_racing_writers_lose_no_acknowledged_run(path):
    acknowledged = []

    def write(offset):
        for level in offset + np.arange(25.0):
            try:
                bq.Experiment.open(path).tell(1, level)
                acknowledged.append(level)
            except bq.JournalError:
                pass

    threads = [threading.Thread(target=write, args=(offset,)) for offset in (100, 200, 300)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(acknowledged) >= 25
    assert sorted(bq.read(path).level[3:]) == sorted(acknowledged)


def test_a_full_disk_leaves_memory_and_file_in_agreement(path, monkeypatch):
    test, before, write = bq.Experiment.open(path), path.read_bytes(), os.write

    def fill_up(descriptor, text):
        write(descriptor, text[:20])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", fill_up)
        with pytest.raises(bq.JournalError, match=r"No space.*Nothing was recorded"):
            test.tell(1)
    assert (len(test), path.read_bytes()) == (3, before)
    test.tell(0)
    assert bq.read(path).responses.tolist() == [0, 1, 1, 0]


# JAX cannot be forked once it runs, so the writer's design is a stand-in without it.
KILLED_WRITERS = """
import os, random, signal, sys, time
import bquantal as bq
from bquantal.lab import driver

driver._begin = driver._update = lambda *_: None
driver._propose = lambda *_: 1.0
random.seed(0)
for kill in range(200):
    path, (listen, announce) = f"{sys.argv[1]}/{kill // 10}.jsonl", os.pipe()
    if kill % 10 == 0:
        bq.Experiment(bq.designs.RobbinsMonro(location=1, scale=1), path)
    if not (child := os.fork()):
        test = bq.Experiment.open(path)
        while True:
            test.tell(1, len(test), note="x" * random.randrange(9000))
            os.write(announce, b"%d " % len(test))
    os.close(announce)
    with os.fdopen(listen, "rb") as told:
        first = told.read(1)
        time.sleep(random.random() * 0.004)
        os.kill(child, signal.SIGKILL)
        status = os.waitpid(child, 0)[1]
        acknowledged = int((first + told.read()).split()[-1])
    levels = bq.Experiment.open(path).data.level.tolist()
    print(os.WTERMSIG(status), levels == [*range(len(levels))], len(levels) - acknowledged)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_200_kills_lose_no_acknowledged_run(tmp_path):
    lines = subprocess.check_output(
        [sys.executable, "-c", KILLED_WRITERS, tmp_path], text=True
    ).splitlines()
    assert len(lines) == 200
    assert set(lines) <= {f"{signal.SIGKILL:d} True {unacknowledged}" for unacknowledged in (0, 1)}


def test_it_says_when_the_curve_runs_the_other_way_or_a_level_is_out_of_range():
    test = bq.Experiment(DESIGN, data=bq.Data([8, 9, 11, 12], [5, 4, 1, 0], 5))
    test.tell(1, -3)
    for remark in ("outside the limits", "change the sign of its scale"):
        assert remark in test.estimate().note[0]


def test_it_says_when_it_is_stuck_at_a_limit():
    test = bq.Experiment(RepeatedMLE(location=1, scale=0.5, limits=(0.1, 3)))
    for _ in range(6):
        test.tell(1)
    assert test.ask() == 0.1
    assert "stuck at the lower limit" in test.estimate().note[0]
