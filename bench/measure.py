"""Timing a process, and printing repeated measurements."""

from __future__ import annotations

import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple, Sequence, Union

Command = Sequence[Union[str, Path]]


class Usage(NamedTuple):
    seconds: float
    resident_mib: float


def usage(command: Command) -> Usage:
    start = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, resources = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(time.monotonic() - start, resources.ru_maxrss / 1024)


def spread(values: Sequence[float], digits: int = 2) -> str:
    """The median, and the least and the greatest value."""
    return (f"{statistics.median(values):.{digits}f} "
            f"({min(values):.{digits}f} to {max(values):.{digits}f})")


def print_row(name: str, *cells: str) -> None:
    print(f"  {name:<34}" + "".join(f"{cell:<30}" for cell in cells).rstrip(), flush=True)
