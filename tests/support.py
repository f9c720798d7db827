"""What the Python tests share: paths, running programs, recordings and the guest."""

from __future__ import annotations

import atexit
import errno
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("VERBTRACE_TEST_BUILD", ROOT / "build"))
# Under `make test`, host tests get programs built with ASan and UBSan. A test that caps the
# address space must run BUILD / "verbtrace" instead.
_PROGRAMS = Path(os.environ.get("VERBTRACE_TEST_PROGRAMS", BUILD))
VERBTRACE = str(_PROGRAMS / "verbtrace")
RDMATEST = str(_PROGRAMS / "rdmatest")
VERBTRACE_VM = str(_PROGRAMS / "verbtrace-vm")

# Those that a guest test runs on, unless it names others. "newest" is whatever Debian has by then.
KERNELS = ("6.1", "6.12")
# In a guest, the series of its kernel.
KERNEL = ".".join(os.uname().release.split(".")[:2])
HOST_ARCH = "arm64" if os.uname().machine == "aarch64" else "x86-64"
HAS_MULTI_KPROBES = KERNEL not in (("6.1", "6.12") if HOST_ARCH == "arm64" else ("6.1",))

Json = dict[str, Any]
Result = subprocess.CompletedProcess


def build_for(arch: str, build: Path = BUILD) -> Path:
    """The directory of the programs that run in a guest of that architecture."""
    return build if arch == HOST_ARCH else build / arch


def program(name: str, arch: str = HOST_ARCH) -> str:
    """The path of a program from tests/programs or tests/cases."""
    return str(build_for(arch) / "tests" / name)


def temp_dir() -> Path:
    """A new directory that lasts until the test file ends. A guest's is in memory."""
    path = tempfile.mkdtemp(prefix="verbtrace-test.")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


def run(*command: Any, status: int | None = 0, timeout: float = 300, **options: Any) -> Result:
    """Runs a command and captures its output as text.

    The test fails unless it exits with `status`; None accepts any. `env` adds to the environment,
    and other options go to subprocess.run().
    """
    words = [str(word) for word in command]
    options["env"] = {**os.environ, **options.get("env", {})}
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    if options.setdefault("text", True):
        options.setdefault("errors", "backslashreplace")
    options.setdefault("stdout", subprocess.PIPE)
    options.setdefault("stderr", subprocess.PIPE)
    result = subprocess.run(words, timeout=timeout, check=False, **options)
    if status is not None and result.returncode != status:
        raise AssertionError(
            f"{' '.join(words)}: exit status {result.returncode}, not {status}\n"
            f"--- stdout\n{(result.stdout or '')[-4000:]}\n"
            f"--- stderr\n{(result.stderr or '')[-4000:]}"
        )
    return result


def verbtrace(*arguments: Any, **options: Any) -> Result:
    return run(VERBTRACE, *arguments, **options)


def json_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.split("\n") if line]


def report(*arguments: Any) -> list[Json]:
    """The objects of `verbtrace report --json ARGUMENTS`."""
    return json_lines(verbtrace("report", "--json", *arguments).stdout)


def select(objects: list[Json], kind: str = "call", **keys: Any) -> list[Json]:
    """The objects of one kind whose keys have these values."""
    wanted = {"kind": kind, **keys}.items()
    return [item for item in objects if all(item.get(key) == value for key, value in wanted)]


def counts(path: Path) -> dict[str, int]:
    """The calls of each verb. In a guest this is much quicker than the JSON of a long recording."""
    rows = re.findall(r"^(\w+) +(\d+) ", verbtrace("report", "--summary", path).stdout, re.M)
    return {verb: int(count) for verb, count in rows}


class Recording:
    """A recording, with the run that made it and its report."""

    def __init__(self, path: Path, result: Result) -> None:
        self.path = path
        self.result = result
        self.events = report(path)
        self.calls = select(self.events)
        self.failures = [call for call in self.calls if call["errno"] and not call["harmless"]]


def record(*command: Any, flags: Any = (), subcommand: str = "record", **options: Any) -> Recording:
    """Runs `verbtrace record FLAGS -- COMMAND`. Options are those of run()."""
    path = temp_dir() / "verbtrace.data"
    return Recording(path, verbtrace(subcommand, "-o", path, *flags, "--", *command, **options))


def record_long(*command: Any, **options: Any) -> tuple[Path, Result]:
    """As record(), without origins, for a recording too long to print as JSON in a guest."""
    path = temp_dir() / "verbtrace.data"
    return path, verbtrace("record", "--origin=off", "-o", path, "--", *command, **options)


def vm(*command: Any, kernel: Any = "6.12", flags: Any = (), **options: Any) -> Result:
    """From the host, runs a command in a new guest. `cwd` is what the two share."""
    seconds = int(options.pop("timeout", 600))
    return run(BUILD / "verbtrace-vm", "--kernel", kernel, "--timeout", seconds, *flags, "--",
               *command, timeout=None, **options)


def kernel_part(kernel: str, part: str) -> Path:
    """On the host, the directory of a kernel's image, debug, headers or source."""
    return Path(run(ROOT / "user/vm/host/fetch", kernel, part, timeout=None).stdout.strip())


def build_module(kernel: str, module: Any, *patches: Any) -> Path:
    """On the host, builds verbtrace, rxe, siw or a directory's module, and returns the .ko."""
    script = ROOT / "user/vm/host/build-module"
    return Path(run(script, kernel, module, *patches, timeout=None).stdout.strip())


def build_changed_rxe(kernel: str, included: list[str], function_start: str, added: str) -> Path:
    """On the host, builds rxe with the code `added` to a function of rxe_cq.c, which can use these files of tests/."""
    source = temp_dir() / "rxe"
    shutil.copytree(kernel_part(kernel, "source") / "drivers/infiniband/sw/rxe", source)
    headers = [Path(shutil.copy(ROOT / "tests" / name, source / f"{Path(name).stem}.h")) for name in included]
    includes = "".join(f'#include "{header.name}"\n' for header in headers)
    text, count = re.subn(function_start, lambda start: f"{includes}\n{start[0]}{added}",
                          (source / "rxe_cq.c").read_text())
    assert count == 1
    (source / "rxe_cq.c").write_text(text)
    return build_module(kernel, source)


def rdma_core_suite() -> Path:
    """A copy of rdma-core's own tests: the directory that holds run_tests.py."""
    copy = temp_dir() / "tests"
    shutil.copytree("/usr/share/doc/rdma-core/tests", copy)
    run("gunzip", "-r", copy)
    return copy


class KernelLog:
    """The guest kernel's messages from now on."""

    TROUBLE = re.compile(r"WARNING: .*CPU|BUG:|Oops|Call [Tt]race:")

    def __init__(self) -> None:
        self.fd = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self.fd, 0, os.SEEK_END)

    def take(self) -> str:
        """The messages since the last call."""
        lines = []
        while True:
            try:
                lines.append(os.read(self.fd, 8192).decode(errors="replace").partition(";")[2])
            except OSError as error:
                if error.errno != errno.EPIPE:
                    return "".join(lines)


# The runner fails a guest test that leaves a warning here. One that provokes a warning on purpose
# calls kernel_log.take().
kernel_log = KernelLog() if "VERBTRACE_VM" in os.environ else None
