"""Timing beside a peer in the same run. Import this before NumPy: it gives peers one thread."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache

for _library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "POLARS_MAX", "NUMBA_NUM"):
    os.environ[f"{_library}_THREADS"] = "1"


def seconds(
    run: Callable[[], object], budget: float = 0.6, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The best time of repeated calls: at least two unless one is slow, within about `budget`."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 200) or (len(times) < 2 > times[0]):
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


@dataclass(frozen=True)
class Job:
    """`ours` and each of `peers` do the same work on `units` rows, draws or calls.

    A unit needs at least `doubles` read from memory, and `products` multiply-adds.
    """

    name: str
    units: int
    ours: Callable[[], object]
    peers: Mapping[str, Callable[[], object]]
    target: float = 1.0
    doubles: int = 0
    products: int = 0
    clock: Callable[[], float] = time.perf_counter


@cache
def machine_limits() -> tuple[float, float]:
    """The seconds that this machine takes to read a double, and for a multiply-add in BLAS."""
    import numpy as np

    long, square = np.ones(50_000_000), np.ones((1500, 1500))
    return seconds(lambda: long @ long) / long.size, seconds(lambda: square @ square) / 1500**3


def from_limit(job: Job, ours: float) -> str:
    if not job.doubles:
        return ""
    read, multiply = machine_limits()
    least, name = max((job.doubles * read, "memory"), (job.products * multiply, "Gram"))
    return f"{ours / job.units / least:.1f}× {name}"


def print_header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n|{'---|' * len(titles)}")


def print_row(*cells: object) -> None:
    texts = (
        f"{cell:.3g}"
        if isinstance(cell, float) and abs(cell) < 1000
        else f"{cell:,.0f}"
        if isinstance(cell, float | int)
        else str(cell)
        for cell in cells
    )
    print(f"| {' | '.join(texts)} |", flush=True)


def report(jobs: Iterable[Job], only: str = "") -> dict[str, float]:
    """Print a Markdown row for each job whose name has `only` in it, beside its fastest peer.

    Returns each job's ratio: the peer's time over ours.
    """
    print_header(
        "Job", "sacpp, ns", "Fastest peer", "Peer, ns", "Ratio", "Target", "From the limit"
    )
    ratios = {}
    for job in jobs:
        if only not in job.name:
            continue
        ours = seconds(job.ours, clock=job.clock)
        theirs, peer = min((seconds(run, clock=job.clock), name) for name, run in job.peers.items())
        ratio = ratios[job.name] = theirs / ours
        verdict = f"{job.target:.2g}×" + ("" if ratio >= job.target else ", missed")
        scale = 1e9 / job.units
        times = ours * scale, peer, theirs * scale
        print_row(job.name, *times, f"{ratio:.2g}×", verdict, from_limit(job, ours))
    return ratios
