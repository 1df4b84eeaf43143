"""The same results from threads, from a Dask cluster of processes, and from several devices."""

import os
import pickle
import signal
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import bquantal as bq
from bquantal.core.rows import Rows
from bquantal.designs.estimators import Estimator
from bquantal.designs.protocol import Driven
from bquantal.simulation.engine import Job, Stages, chunks_per_task
from bquantal.simulation.workers import Workers, chunk_size_for

DESIGN = bq.designs.Joseph(p=0.8, location=10, scale=1)
TRUTH = bq.Curve("probit", 10.5, 1)


def study(**options):
    truths = {"curve": TRUTH, "function": lambda level: jax.nn.sigmoid(level - 10)}
    guesses = {"right": (10, 1), "low": (7, 2)}
    return bq.compare({"Joseph": DESIGN}, truths, 30, 3000, guesses=guesses, **options).table


@pytest.fixture(scope="module")
def expected():
    return study()


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("threads", [1, 5])
def test_any_number_of_threads(expected, threads):
    with ThreadPoolExecutor(threads) as executor:
        assert study(executor=executor).equals(expected)


def test_a_cluster(expected, client):
    assert study(executor=client.get_executor()).equals(expected)


def test_an_error_on_a_worker_keeps_its_message(client):
    with pytest.raises(bq.InputError, match="device is 'tpu'"):
        bq.plan(DESIGN, TRUTH, 0.5, interval="profile", executor=client, device="tpu")


class KillsAWorker(Executor):
    """Once tasks are under way, and with many still to come."""

    def __init__(self, client):
        self.executor, self.futures = client.get_executor(), []
        self.victim = min(client.run(os.getpid).values())

    def submit(self, *task):
        self.futures.append(self.executor.submit(*task))
        if len(self.futures) == 10:
            self.futures[0].result()
            os.kill(self.victim, signal.SIGKILL)
        return self.futures[-1]


def test_a_worker_killed_midway(client):
    executor = KillsAWorker(client)
    there, here = (
        bq.simulate(DESIGN, TRUTH, 40, 40_000, executor=each) for each in (executor, None)
    )
    assert executor.victim not in client.run(os.getpid).values()
    np.testing.assert_array_equal(there.estimate, here.estimate)


def test_designs_and_truths_pickle():
    prior = bq.FakeData([8, 12], [0, 1])
    rules = [getattr(bq.designs, name) for name in bq.designs.__all__ if "Design" not in name]
    own = {bq.designs.Fixed: {"allocation": [9, 11]}}
    guess = {"location": 10, "scale": 1, "link": "cloglog", "prior": prior}
    rules = [rule for rule in rules if rule not in (bq.designs.Staged, bq.designs.Robust)]
    things = [rule(**guess, **own.get(rule, {})) for rule in rules]
    things.append(bq.designs.Robust(limits=(5, 15), link="cloglog"))
    things.append(bq.designs.Staged(bq.designs.Bayesian(**guess), 5))
    things.append(bq.truths.Noisy(bq.truths.Mixture([TRUTH, bq.truths.Skewed(TRUTH, 2)]), 0.1))
    for thing in things:
        copy = pickle.loads(pickle.dumps(thing))
        assert jax.tree.structure(copy) == jax.tree.structure(thing)
        np.testing.assert_equal(jax.tree.leaves(copy), jax.tree.leaves(thing))


def test_a_large_study_runs_in_bounded_memory():
    bq.compare({"Joseph": DESIGN}, TRUTH, 2, 10)
    tracemalloc.start()
    bq.compare({"Joseph": DESIGN}, TRUTH, 2, 3_000_000, keep=False, progress=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3_000_000 * 8 / 2


def test_several_devices_share_the_replications():
    program = """
import jax, numpy as np
jax.config.update("jax_num_cpu_devices", 2)
import bquantal as bq
from bquantal.simulation import engine

def noting_the_device(*task, run_task=engine.run_task):
    used.add(jax.numpy.zeros(()).device.id)
    return run_task(*task)

engine.run_task, results = noting_the_device, []
for device in None, "cpu", jax.devices()[1:]:
    used, design = set(), bq.designs.RobbinsMonro(location=0, scale=1)
    results.append(bq.simulate(design, bq.Curve(), 10, 5000, device=device).estimate)
    print(sorted(used), np.array_equal(results[0], results[-1]))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.splitlines() == ["[0] True", "[0, 1] True", "[1] True"]


def test_ctrl_c_stops_a_long_study_promptly():
    program = """
import signal, bquantal as bq
signal.signal(signal.SIGINT, signal.default_int_handler)
design = bq.designs.Joseph(location=0, scale=1)
bq.simulate(design, bq.Curve("probit"), 40, 10)
print(flush=True)
bq.simulate(design, bq.Curve("probit"), 40, 4_000_000_000)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=10)[1]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "abacus"}, "device is 'abacus'"),
        ({"device": 0}, "a JAX device"),
        ({"device": []}, "a JAX device"),
        ({"executor": 4}, "concurrent.futures"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(bq.InputError, match=message):
        bq.simulate(DESIGN, TRUTH, **options)


def test_an_accelerators_chunks_fit_the_job_and_the_memory():
    def job(design, capacity=48, estimator=None):
        design = Driven.of(design)
        return Job(
            design, (TRUTH,), 0, Estimator.of(design, estimator), Stages.final(40), 0, capacity
        )

    def size(design, replications, **options):
        return chunk_size_for(job(design, **options), "gpu", replications)

    bayesian, with_floor = (
        bq.designs.Bayesian(location=10, scale=1, floor=floor) for floor in (None, "estimate")
    )
    assert 2000 <= size(DESIGN, 2000) == size(bayesian, 2000) < 8000
    assert size(DESIGN, 10**8) > size(bayesian, 10**8) > size(with_floor, 10**8)
    assert size(DESIGN, 10**8, capacity=49_152) * 49_152 * 8 < 10**9
    assert size(bayesian, 10**6, estimator="design") == size(bayesian, 10**6)
    for replications in np.geomspace(50_000, 10**8, 40).astype(int):
        assert -replications % size(DESIGN, replications) < replications / 3
    assert chunks_per_task(job(DESIGN), size(DESIGN, 10**8)) == 1


def test_chunks_are_sized_for_the_workers_devices():
    class OnAGpu(Executor):
        def submit(self, function, *arguments):
            submitted.append(arguments)
            (future := Future()).set_result("gpu")
            return future

    submitted, design = [], Driven.of(DESIGN)
    job = Job(design, (TRUTH,), 0, Estimator.of(design, None), Stages.final(40), 0, 48)
    with pytest.raises(AttributeError, match="report"):
        next(Workers(OnAGpu(), progress=False).run([[job]], 10**6))
    assert submitted[-1][-1] == chunk_size_for(job, "gpu", 10**6)
    # Else Dask would take a second run for the first.
    assert len({arguments[0] for arguments in submitted}) == len(submitted)


def test_rows_in_one_block_as_on_an_accelerator_give_the_same_fit(monkeypatch):
    data = bq.Data([1, 2, 4, 8, 16], [1, 4, 9, 13, 18], 20)
    expected = bq.fit(data, log=True)
    accelerator = SimpleNamespace(device=SimpleNamespace(platform="gpu"))
    monkeypatch.setattr("bquantal.core.rows.placement", lambda size: accelerator)
    rows = Rows.pack(data.level, data.responses, data.trials)
    assert rows.block == rows.capacity
    assert bq.fit(data, log=True).parameters == pytest.approx(expected.parameters)
