"""Timing a process, and printing repeated measurements. As a program, it prints the CPU time of a command."""

from __future__ import annotations

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple, Sequence, Union

Command = Sequence[Union[str, Path]]


class Usage(NamedTuple):
    seconds: float
    resident_mib: float


def usage(command: Command) -> Usage:
    """A process's peak starts at that of its parent, so GNU time stands between it and Python."""
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.monotonic()
        subprocess.run(["/usr/bin/time", "-f", "%M", "-o", peak.name, *command], check=True,
                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return Usage(time.monotonic() - start, int(peak.read()) / 1024)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the least and the greatest value."""
    return (f"{statistics.median(values):.{digits}f} "
            f"({min(values):.{digits}f} to {max(values):.{digits}f})")


def print_row(name: str, *cells: str) -> None:
    print(f"  {name:<34}" + "".join(f"{cell:<30}" for cell in cells).rstrip(), flush=True)


if __name__ == "__main__":
    subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
    print("ran", round(1e9 * sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])))
