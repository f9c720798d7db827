"""The guest's side of the benchmarks. usage: guest.py BUILD REPEATS PART..."""

from __future__ import annotations

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Callable

from measure import Command, print_row, spread, usage

BUILD = Path(sys.argv[1])
REPEATS = int(sys.argv[2])
CHURN = BUILD / "tests/churn"
KPROBES = Path("/sys/kernel/tracing/kprobe_events")
OUTPUT = Path("/tmp/bench.data")
SHORT_RUN = Path("/var/cache/verbtrace/short-run.json")
TIMER = Path(__file__).with_name("measure.py")
ROUNDS = 1000
CARD_ROUNDS = 1000
# The kernel turns new kprobes into jumps in the background. That belongs to the start.
SETTLE = "sleep 1\n"
# The first run leaves the tracer as far behind as the second does, so the second pays for it all.
CHURN_TWICE = f"{SETTLE}{CHURN} {2 * ROUNDS}\n{CHURN} {2 * ROUNDS}\n"
WRITE_BW = "ib_write_bw -x 1 -s 64 -n 10000 -F"
# The first connection makes the recorder arm two more probes, so the second is measured.
MESSAGES = f"""{SETTLE}{WRITE_BW} >/dev/null &
until ss -ltn | grep -q :18515; do sleep 0.01; done
{WRITE_BW} 127.0.0.1; wait
""" * 2
# What it takes bpftrace to print each ioctl's method and result, with no arguments decoded.
EVERY_CALL = """kprobe:ib_uverbs_ioctl { @method[tid] = *uptr((uint64 *)arg2); }
kretprobe:ib_uverbs_ioctl { printf("%d %x %d\\n", tid, @method[tid], retval); }"""
ONE_PROBE = "kretprobe:ib_uverbs_ioctl { @[retval] = count(); }"

Tracer = Callable[[Command], Command]


def untraced(command: Command) -> Command:
    return command


def strace(command: Command) -> Command:
    return ["strace", "-f", "-o", "/tmp/strace.out", *command]


def bpftrace(program: str) -> Tracer:
    return lambda command: ["bpftrace", "-o", "/tmp/bpftrace.out", "-e", program, "-c",
                            " ".join(map(str, command))]


def verbtrace(*flags: str) -> Tracer:
    return lambda command: [BUILD / "verbtrace", "record", "-o", OUTPUT, *flags, "--", *command]


def await_no_probes() -> None:
    """verbtrace leaves the removal of its probes to a process that would disturb the next run."""
    while subprocess.check_output(["bpftool", "link"]).strip() or KPROBES.read_text():
        time.sleep(0.2)


def output_of(tracer: Tracer, script: str) -> str:
    Path("/tmp/bench.sh").write_text(script)
    result = subprocess.run(tracer(["/bin/sh", "/tmp/bench.sh"]), capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    await_no_probes()
    return result.stdout


def per_verb(output: str, run: int = -1) -> float:
    return 1000 * float(re.findall(r"us_per_verb (\S+)", output)[run])


def recorder_per_verb() -> float:
    """What the recorder's own threads run. It is given time to catch up before each reading."""
    ran = "sleep 0.3; echo ran $(cut -d' ' -f1 /proc/$PPID/task/*/schedstat)\n"
    output = output_of(verbtrace("--origin=off"), f"{CHURN} {2 * ROUNDS}\n{ran}" * 2)
    before, after = (sum(map(int, line.split())) for line in re.findall("^ran (.*)", output, re.M))
    return (after - before) / (8 * ROUNDS)


def beside_a_recorder(*flags: str) -> float:
    with subprocess.Popen(verbtrace(*flags)(["sh", "-c", "echo; cat"]), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
        assert recorder.stdout
        recorder.stdout.readline()
        output = subprocess.check_output(CHURN_TWICE, shell=True, text=True)
    await_no_probes()
    return per_verb(output)


def under_trace_of_failures() -> float:
    with subprocess.Popen([BUILD / "verbtrace", "trace", "-a", "--failed"], stdout=subprocess.DEVNULL,
                          stderr=subprocess.PIPE) as tracer:
        assert tracer.stderr
        next(line for line in tracer.stderr if b"every process" in line)
        output = subprocess.check_output(CHURN_TWICE, shell=True, text=True)
        tracer.terminate()
    await_no_probes()
    return per_verb(output)


def compare(title: str, digits: int, trials: dict[str, Callable[[], float]]) -> dict[str, float]:
    """Runs the trials in turn, again and again, and prints each as a ratio to the first. Gives the medians."""
    rounds = [[trial() for trial in trials.values()] for _ in range(REPEATS)]
    print(f"\n{title}, on {os.uname().release}")
    medians = {name: statistics.median(row[index] for row in rounds) for index, name in enumerate(trials)}
    for index, name in enumerate(trials):
        print_row(name, f"{medians[name]:.{digits}f}", spread([row[index] / row[0] for row in rounds]) + " x")
    return medians


def print_parts(parts: dict[str, float]) -> None:
    print("\nWhat each part adds")
    for name, instructions in parts.items():
        print_row(name, f"{instructions:.0f}")


def verbs() -> None:
    def under(tracer: Tracer) -> Callable[[], float]:
        return lambda: per_verb(output_of(tracer, CHURN_TWICE))

    # Where its queues are mapped makes a verb vary by 4%.
    Path("/proc/sys/kernel/randomize_va_space").write_text("0")
    # rxe's table of QPs gets another level once it has given out 4,096 numbers, which adds 4% to a verb.
    subprocess.run([CHURN, "4096"], stdout=subprocess.DEVNULL, check=True)
    cost = compare("Instructions per control verb", 0, {
        "untraced": under(untraced),
        "strace": under(strace),
        "bpftrace, a line a call": under(bpftrace(EVERY_CALL)),
        "verbtrace --origin=off": under(verbtrace("--origin=off")),
        "verbtrace": under(verbtrace()),
        "verbtrace, the first 8,000 verbs": lambda: per_verb(output_of(verbtrace(), CHURN_TWICE), 0),
        "not recorded, beside verbtrace": beside_a_recorder,
        "verbtrace trace -a --failed": under_trace_of_failures,
        "not recorded, beside --origin=off": lambda: beside_a_recorder("--origin=off"),
    })
    hooked, recorder = cost["not recorded, beside --origin=off"], recorder_per_verb()
    print_parts({"hooks, for any process": hooked - cost["untraced"],
                 "origin probes, for any process": cost["not recorded, beside verbtrace"] - hooked,
                 "copying a recorded call": cost["verbtrace --origin=off"] - hooked - recorder,
                 "the recorder": recorder})


def card() -> None:
    """A verb waits for the firmware, so this counts the time for which the program ran."""
    copies = Path("/tmp/libraries")
    copies.mkdir(exist_ok=True)
    for name in ("libibverbs.so.1", "libmlx5.so.1"):
        shutil.copy(next(Path("/usr/lib").glob(f"*/{name}")), copies)

    def under(tracer: Tracer, environment: str = "") -> Callable[[], float]:
        def trial() -> float:
            script = SETTLE + "".join(f"{environment} {sys.executable} {TIMER} {CHURN} {rounds}\n"
                                      for rounds in (CARD_ROUNDS, 1, CARD_ROUNDS + 1))
            ran = [int(number) for number in re.findall(r"^ran (\d+)", output_of(tracer, script), re.M)]
            return (ran[2] - ran[1]) / (4 * CARD_ROUNDS)

        return trial

    cost = compare("Instructions per control verb on the mlx5 model, in the program's own task", 0, {
        "untraced": under(untraced),
        "--origin=off, unprobed libraries": under(verbtrace("--origin=off"), f"LD_LIBRARY_PATH={copies} LD_PRELOAD=libmlx5.so.1"),
        "verbtrace --origin=off": under(verbtrace("--origin=off")),
        "verbtrace": under(verbtrace()),
    })
    print_parts({"hooks and their programs": cost["--origin=off, unprobed libraries"] - cost["untraced"],
                 "probes in the libraries": cost["verbtrace --origin=off"] - cost["--origin=off, unprobed libraries"],
                 "origin probes": cost["verbtrace"] - cost["verbtrace --origin=off"],
                 "the recorder": recorder_per_verb()})


def programs() -> None:
    stats = Path("/proc/sys/kernel/bpf_stats_enabled")
    stats.write_text("1")
    script = (f"{CHURN} {ROUNDS}\n{BUILD}/tests/recorded without-ioctl {CHURN} {ROUNDS}\n"
              f"{BUILD}/tests/recorded private-data\nbpftool -j prog\n")
    loaded = json.loads(output_of(verbtrace(), script).splitlines()[-1])
    stats.write_text("0")
    print(f"\nBPF programs, on {os.uname().release}")
    print_row("", "BPF instructions", "hits", "instructions (ns) a hit")
    for program in loaded:
        hits = program.get("run_cnt", 0)
        print_row(program.get("name", "?"), str(program["bytes_xlated"] // 8), str(hits),
                  str(program["run_time_ns"] // hits) if hits else "-")


def messages() -> None:
    def under(tracer: Tracer) -> Callable[[], float]:
        return lambda: 1e6 * float(re.findall(r"^ *64 .* (\S+)\s*$", output_of(tracer, MESSAGES), re.M)[-1])

    compare("Messages of 64 bytes per 10^9 instructions", 0,
            {"untraced": under(untraced),
             "verbtrace --origin=off": under(verbtrace("--origin=off")),
             "verbtrace": under(verbtrace())})


def startup() -> None:
    def seconds(tracer: Tracer) -> float:
        taken = usage(tracer([CHURN, "1"])).seconds
        await_no_probes()
        return taken

    def new_command() -> float:
        SHORT_RUN.unlink(missing_ok=True)
        return seconds(verbtrace())

    trials = {"bpftrace, one probe": lambda: seconds(bpftrace(ONE_PROBE)),
              "verbtrace": lambda: seconds(verbtrace()),
              "verbtrace --origin=off": lambda: seconds(verbtrace("--origin=off")),
              "verbtrace, a command that is new": new_command}
    for warm_up in 2 * list(trials.values())[:2]:
        warm_up()
    compare("Seconds from start to exit", 2, trials)


def explain() -> None:
    """The recording is made in the kernel's default mode, as a user's would be."""
    print(f"\nSeconds for one explain, on {os.uname().release}")
    for case in ("qp-inline", "rtr-mask", "mr-memlock-small"):
        subprocess.run(verbtrace()([BUILD / "tests/cases", case]), capture_output=True, check=False)
        seconds = []
        for _ in range(REPEATS):
            await_no_probes()
            seconds.append(usage([BUILD / "verbtrace", "explain", OUTPUT]).seconds)
        print_row(case, spread(seconds, 1))
    await_no_probes()


def million() -> None:
    """It stays in the shared directory, for the host to time `report` on."""
    run = usage(verbtrace()([BUILD / "tests/recorded", "threads", "31250"]))
    shutil.copy(OUTPUT, f"million-{os.uname().release}.data")
    failed = subprocess.check_output([BUILD / "verbtrace", "report", "--failed", "--json", OUTPUT])
    events = [json.loads(line) for line in failed.splitlines()]
    # The program ends with a failed call, whose seq counts what came before.
    calls = max(event["seq"] for event in events if event["kind"] == "call")
    print(f"\n{calls} calls from 8 threads in {run.seconds:.0f} s, on {os.uname().release}")
    print_row("lost", str(sum(event["count"] for event in events if event["kind"] == "lost")))
    print_row("resident", f"{run.resident_mib:.0f} MiB")
    print_row("on disk", f"{OUTPUT.stat().st_size / calls:.1f} bytes a call")


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (verbs, card, programs, messages, startup, explain, million)}
    for name in sys.argv[3:]:
        PARTS[name]()
