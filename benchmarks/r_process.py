"""One R process, which takes turns with ours and times its own work."""

import subprocess
import time
from contextlib import contextmanager

SERVER = """
input <- file("stdin", "r")
while (length(line <- readLines(input, 1))) {
  cat(sum(system.time(eval(parse(text = line)), gcFirst = FALSE)[1:2]), "\\n"); flush(stdout())
}
"""


@contextmanager
def r_with(*packages):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Rscript", "-e", SERVER], **pipes) as server:
        for package in packages:
            in_r(server, f"suppressMessages(library({package}))")
        yield server


def cpu_seconds(call, repeats=1):
    start = time.process_time()
    for _ in range(repeats):
        call()
    return (time.process_time() - start) / repeats


def in_r(server, code, repeats=1):
    print(f"for (i in 1:{repeats}) {{{code}}}", file=server.stdin, flush=True)
    return float(server.stdout.readline()) / repeats
