"""Timing, and the table that every benchmark prints into."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from time import perf_counter


@dataclass
class Row:
    """One piece of work: our seconds, each peer's seconds, and our peak memory if measured."""

    work: str
    seconds: float
    peers: dict = field(default_factory=dict)
    megabytes: float | None = None
    note: str = ""

    def __str__(self):
        ranked = sorted(self.peers.items(), key=lambda peer: peer[1])
        ratios = "; ".join(f"{ratio(time / self.seconds)} {name}" for name, time in ranked)
        memory = f"{self.megabytes:,.0f} MB" if self.megabytes else ""
        ours = duration(self.seconds) if self.seconds else ""
        return f"| {self.work} | {ours} | {memory} | {ratios} | {self.note} |"


HEADER = "| Work | Ours | Peak memory | Times faster than | Note |\n|---|---|---|---|---|"


def ratio(value):
    return f"{value:,.0f}x" if value >= 20 else f"{value:.1f}x"


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def timed(work, budget=1.0):
    """The median seconds of `work`, after one call to warm it up."""
    work()
    times = []
    while len(times) < 3 or sum(times) < budget:
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return median(times)


def isolated(module, function, *arguments):
    """Call a benchmark function in a fresh interpreter. Gives its result and peak megabytes."""
    call = f"import json, {module}; print(json.dumps({module}.{function}(*{arguments!r})))"
    _, output, megabytes = measured([sys.executable, "-c", call], cwd=Path(__file__).parent)
    return json.loads(output.splitlines()[-1]), megabytes


def command(*words):
    """Run the command line. Gives its wall seconds, its JSON and its peak megabytes."""
    line = [sys.executable, "-m", "spikeorder", *map(str, words), "--json"]
    seconds, output, megabytes = measured(line)
    return seconds, json.loads(output), megabytes


# A child's peak memory counts its parent's at the fork, so a small go-between starts it.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.exit(status)
"""


def measured(line, cwd=None):
    """Wall seconds, standard output, and the peak megabytes of the largest process."""
    launch = [sys.executable, "-S", "-c", LAUNCHER, *map(os.fspath, line)]
    done = subprocess.run(launch, cwd=cwd, capture_output=True, text=True, timeout=3600)
    if done.returncode:
        raise RuntimeError(f"{line} failed:\n{done.stderr}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, megabytes = map(float, figures.split())
    return seconds, output, megabytes
