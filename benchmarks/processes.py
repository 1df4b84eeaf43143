"""Whole Python processes, each with a cache folder of the caller's choice."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Finished(NamedTuple):
    printed: str
    seconds: float
    megabytes: float


def python(folder, *arguments, cache="cache"):
    environment = os.environ | {"BQUANTAL_CACHE": str(Path(folder, cache)), "MPLBACKEND": "agg"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, text=True, **pipes
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    return Finished(printed, time.perf_counter() - start, usage.ru_maxrss / 1024)
