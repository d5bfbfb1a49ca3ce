"""The process in which `harness.call` runs one contender."""

import resource
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np

# Work that takes longer than this is timed once: start-up is lost in it.
LONG_SECONDS = 15.0


def peak_megabytes() -> float:
    """Return the most memory that this process, or a child of it, has held."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    if sys.platform == "darwin":
        return max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, children) / 1e6
    # Linux's own ru_maxrss starts from the parent's, so ask for the high-water mark.
    own = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return max(int(own), children) * 1024 / 1e6


def main(module: str, function: str, file: str, timed: str) -> None:
    """Prepare the work from the arrays in `file`, run it, and write back the output."""
    with np.load(file) as arrays:
        data = {key: arrays[key][()] for key in arrays}
    work = getattr(import_module(module), function)(data)
    times: list[float] = []
    while True:
        start = time.perf_counter()
        output = work()
        times.append(output.get("seconds", time.perf_counter() - start))
        spent = sum(times[1:])
        enough = spent > 4 or (spent > 1 and len(times) > 5) or len(times) > 50
        if timed == "0" or times[0] > LONG_SECONDS or enough:
            break
    measures = {"seconds": np.median(times[1:] or times), "peak_mb": peak_megabytes()}
    np.savez(file, **output | measures)


if __name__ == "__main__":
    main(*sys.argv[1:])
