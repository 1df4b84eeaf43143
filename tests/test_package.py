import subprocess
import sys


def test_import_and_use_leave_the_process_as_it_was():
    program = """
import sys, jax
before = dict(jax.config.values)
import bquantal as bq
from bquantal import *
bq.fit(bq.Data([1, 2, 3], [1, 3, 4], 5)).quantile()
assert dict(jax.config.values) == before
print(sorted({"numpyro", "arviz", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
