"""What the tests of injection share. All of it is for a guest."""

from __future__ import annotations

import os
import subprocess
import unittest
from typing import Any

import support

FAULTED = support.program("faulted")


def inject_flags(rules: Any, backend: str) -> list[str]:
    return ["--origin=off", "--no-driver-hooks", f"--backend={backend}",
            *(f"--rule={rule}" for rule in rules)]


def inject(rules: Any, *command: Any, backend: str = "auto", **options: Any) -> support.Recording:
    return support.record(*command, subcommand="inject", flags=inject_flags(rules, backend), **options)


def injector(rules: Any, backend: str = "auto") -> list[str]:
    """The words that go before a command, for a recording that nobody reads."""
    output = support.temp_dir() / "verbtrace.data"
    return [support.VERBTRACE, "inject", "-o", str(output), *inject_flags(rules, backend), "--"]


def sweep(*arguments: Any, **options: Any) -> list[support.Json]:
    return support.json_lines(support.verbtrace("sweep", "--json", *arguments, **options).stdout)


def resources() -> str:
    return support.run("rdma", "resource").stdout


def module_is_loaded() -> bool:
    return os.path.exists("/sys/module/verbtrace")


def start_removal(device: str) -> subprocess.Popen:
    """rxe cannot take a device from a program, so this ends only when its users have."""
    return subprocess.Popen(["rdma", "link", "delete", device])


def unload_module() -> None:
    """The kernel drops a killed injector's hold on the module a moment after its death."""
    support.run("sh", "-c", "until rmmod verbtrace; do sleep 0.05; done", timeout=60)


class Running:
    """The program `faulted` in the background, under an injector if there are rules."""

    def __init__(self, test: unittest.TestCase, arguments: str, *rules: str,
                 backend: str = "auto") -> None:
        prefix = injector(rules, backend) if rules else []
        self.process = subprocess.Popen([*prefix, FAULTED, *arguments.split()], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=subprocess.DEVNULL)
        test.addCleanup(self.process.__exit__, None, None, None)
        test.addCleanup(self.process.kill)

    def read(self) -> str:
        return self.process.stdout.readline().strip()

    def write(self) -> None:
        self.process.stdin.write("\n")
        self.process.stdin.flush()

    def step(self) -> str:
        """Ends a pause, and returns the next line that is no pause."""
        self.write()
        while (line := self.read()) == "paused":
            pass
        return line

    def kill(self) -> None:
        """SIGKILL for the injector alone."""
        self.process.kill()
        self.process.wait()

    def finish(self) -> str:
        """Ends the input, and returns the rest of the output."""
        return self.process.communicate(timeout=120)[0].strip()
