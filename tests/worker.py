"""Runs one Python test file, on the host or in a guest, and logs each outcome for tests/run.

usage: worker.py LOG FILE [PATTERN]...
"""

from __future__ import annotations

import importlib
import json
import os
import stat
import sys
import unittest
from pathlib import Path
from typing import Any, TextIO

import support


class Result(unittest.TestResult):
    """Writes outcomes as they come, so that those before a kernel panic are kept."""

    def __init__(self, log: TextIO) -> None:
        super().__init__()
        self.log = log

    def note(self, name: Any, outcome: str, detail: str = "") -> None:
        print(json.dumps([str(name), outcome, detail]), file=self.log, flush=True)

    def kernel_is_quiet(self, name: Any) -> bool:
        messages = support.kernel_log.take() if support.kernel_log else ""
        trouble = support.KernelLog.TROUBLE.search(messages)
        if trouble:
            self.note(name, "failed", "the kernel complained:\n" + messages[-8000:])
        return not trouble

    def addSuccess(self, test: Any) -> None:
        if self.kernel_is_quiet(test):
            self.note(test, "passed")

    def addSkip(self, test: Any, reason: str) -> None:
        self.note(test, "skipped", reason)

    def addError(self, test: Any, err: Any) -> None:
        super().addError(test, err)
        self.note(test, "failed", self.errors[-1][1])

    addFailure = addError

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err:
            self.addError(subtest, err)

    def addUnexpectedSuccess(self, test: Any) -> None:
        self.note(test, "failed", "it was expected to fail")


def let_other_users_reach_the_checkout() -> None:
    """Tests run programs as nobody, and /root is closed. The guest's changes above its directory are thrown away."""
    for directory in Path.cwd().parents:
        mode = directory.stat().st_mode
        if not mode & stat.S_IXOTH:
            directory.chmod(mode | stat.S_IXOTH)


def main(log_path: str, file: str, *patterns: str) -> None:
    if "VERBTRACE_VM" in os.environ:
        let_other_users_reach_the_checkout()
    path = Path(file).resolve()
    sys.path.insert(0, str(path.parent))
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in patterns] or None
    suite = loader.loadTestsFromModule(importlib.import_module(path.stem))
    with open(log_path, "w", encoding="utf-8") as log:
        result = Result(log)
        suite.run(result)
        result.kernel_is_quiet("after the last test")


if __name__ == "__main__":
    main(*sys.argv[1:])
