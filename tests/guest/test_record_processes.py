"""Whom `verbtrace record` follows, and how it treats the command that it runs."""

import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

from support import (VERBTRACE, Recording, counts, kernel_log, program, record, report, run, select,
                     temp_dir, verbtrace)

GUEST_KERNELS = ["6.12"]

CASES = program("cases")
RECORDED = program("recorded")
QUICK = ["--origin=off", "--no-driver-hooks"]


def verbs(calls):
    return [call["verb"] for call in calls]


class Attached:
    """A recorder that runs beside the test."""

    def __init__(self, test, *arguments):
        self.path = temp_dir() / "verbtrace.data"
        self.process = subprocess.Popen([VERBTRACE, "record", *QUICK, "-o", self.path, *arguments],
                                        stderr=subprocess.PIPE, text=True)
        test.addCleanup(self.process.kill)

    def await_line(self, text):
        if not any(text in line for line in self.process.stderr):
            raise AssertionError(f"the recorder ended without saying '{text}'")

    def finish(self):
        self.process.communicate(timeout=120)
        return Recording(self.path, self.process)


class Following(unittest.TestCase):
    def test_a_process_and_the_host_at_once(self):
        with subprocess.Popen([RECORDED, "waiter"], stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE) as waiter:
            waiter.stdout.readline()
            recorders = [Attached(self, "-p", str(waiter.pid)), Attached(self, "-a")]
            for recorder in recorders:
                recorder.await_line("Ctrl-C stops")
            run(CASES, "cq-depth", status=1)
            # The process is gone from /proc by the time that its failure is read.
            for recorder in recorders:
                recorder.process.send_signal(signal.SIGSTOP)
            waiter.communicate(b"x")
        for recorder in recorders:
            recorder.process.send_signal(signal.SIGCONT)
        recorders[1].process.send_signal(signal.SIGINT)
        one, everyone = [recorder.finish() for recorder in recorders]

        self.assertEqual((one.result.returncode, everyone.result.returncode), (0, 0))
        self.assertEqual(verbs(everyone.failures), ["create_cq", "alloc_mw"])
        self.assertEqual({call["pid"] for call in one.calls}, {waiter.pid})
        (call,) = one.failures
        self.assertEqual((call["verb"], call["device"]), ("alloc_mw", "rxe0"))
        self.assertNotEqual(call["tid"], waiter.pid)
        for seen in (call, everyone.failures[1]):
            self.assertEqual(seen["call_site"][0]["function"], "fail_on_input")

    def test_a_descendant_that_outlives_the_command_is_named(self):
        fifo = temp_dir() / "ready"
        os.mkfifo(fifo)
        script = (f"(exec 3<>/dev/infiniband/uverbs0; echo >{fifo}; exec sleep 100) >/dev/null 2>&1 &"
                  f" echo $!; sleep 100 >/dev/null 2>&1 & echo $!; read line <{fifo}")
        recording = record("sh", "-c", script, flags=QUICK)
        holder, bystander = map(int, recording.result.stdout.split())
        for pid in holder, bystander:
            os.kill(pid, signal.SIGKILL)
        (lost,) = select(recording.events, "lost")
        self.assertEqual((lost["reason"], lost["pid"]), ("outlived", holder))
        self.assertIn(f"(pid {holder}) still has a device open", recording.result.stderr)

    def test_pid_namespaces(self):
        """The recorder is in one, and a descendant of CMD in another below it."""
        path = temp_dir() / "verbtrace.data"
        script = f"{CASES} mw-type >&2 & echo $!; wait; unshare -pf {CASES} cq-depth >&2"
        result = run("unshare", "-pf", "--mount-proc", VERBTRACE, "record", *QUICK, "-o", path, "--",
                     "sh", "-c", script, status=1)
        first, second = Recording(path, result).failures
        self.assertEqual((first["verb"], first["pid"]), ("alloc_mw", int(result.stdout)))
        self.assertEqual(second["verb"], "create_cq")
        self.assertIn(second["pid"] - first["pid"], range(1, 10))
        self.assertNotEqual(first["process"]["namespaces"]["pid"], second["process"]["namespaces"]["pid"])
        self.assertEqual(second["call_site"][0]["function"], "cq_depth")

    def test_successes_are_shed_and_counted(self):
        path = temp_dir() / "verbtrace.data"
        verbtrace("record", *QUICK, "-o", path, "--", RECORDED, "flood", 30000)
        failed = report("--failed", path)
        (lost,) = select(failed, "lost")
        # The retry that made the failed create_cq harmless was not shed.
        self.assertEqual(verbs(select(failed, harmless=False)), ["query_port"])
        self.assertGreater(lost["count"], 0)
        # One more is the probe with which libibverbs opens a device.
        self.assertEqual(counts(path)["query_device"] + lost["count"], 30000 + 1)


class Command(unittest.TestCase):
    def test_it_finds_everything_as_untraced(self):
        script = "grep -E '^Sig(Blk|Ign)' /proc/$$/status; ls /proc/$$/fd; ulimit -a; nice; cat; exit 3"
        prefix = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR1", "prlimit", "--nofile=500:4096"]
        directory = temp_dir()
        plain = run(*prefix, "bash", "-c", script, input="typed", status=3)
        traced = run(*prefix, VERBTRACE, "record", "-o", directory / "%h.%p.%%", "--", "bash", "-c",
                     script, input="typed", status=3)
        self.assertEqual(traced.stdout, plain.stdout)
        (path,) = directory.iterdir()
        self.assertRegex(path.name, rf"^{os.uname().nodename}\.\d+\.%$")

    def test_crash(self):
        recording = record(RECORDED, "crash", flags=QUICK, status=128 + signal.SIGSEGV)
        self.assertEqual(verbs(recording.failures), ["alloc_mw"])
        self.assertEqual(select(recording.events, "lost"), [])

    def test_interrupt(self):
        recorder = Attached(self, "--", "sh", "-c", f"{CASES} mw-type; echo ready >&2; exec sleep 100")
        recorder.await_line("ready")
        recorder.process.send_signal(signal.SIGTERM)
        recording = recorder.finish()
        self.assertEqual(recording.result.returncode, 128 + signal.SIGTERM)
        self.assertEqual(verbs(recording.failures), ["alloc_mw"])
        self.assertEqual(select(recording.events, "lost"), [])

    def small_disk(self, size):
        disk = temp_dir()
        run("mount", "-t", "tmpfs", "-o", f"size={size}", "none", disk)
        self.addCleanup(run, "umount", "-l", disk)
        return disk

    def test_a_full_disk_costs_only_the_end_of_the_recording(self):
        disk = self.small_disk("32k")
        result = verbtrace("record", *QUICK, "-o", disk / "full.data", "--", program("churn"), 2000,
                           status=125)
        self.assertIn("us_per_verb", result.stdout)
        self.assertIn("No space left on device", result.stderr)
        self.assertGreater(counts(disk / "full.data")["create_qp"], 100)

    def test_a_flight_recording_that_cannot_be_rewritten_is_cut_short(self):
        path = self.small_disk("64k") / "flight.data"
        result = verbtrace("record", *QUICK, "--flight", "64K", "-o", path, "--", "sh", "-c",
                           f"{program('churn')} 800; {CASES} qp-inline", status=125)
        self.assertNotIn("saved", result.stderr)
        self.assertEqual(len(select(report("--failed", path), "lost", reason="cut")), 1)
        self.assertEqual(list(path.parent.iterdir()), [path])

    def test_explain_does_not_go_by_a_recording_that_it_could_not_write(self):
        result = verbtrace("explain", "--", program("churn"), 300, status=125,
                           env={"TMPDIR": str(self.small_disk("16k"))})
        self.assertIn("No space left on device", result.stderr)
        self.assertNotIn("nothing failed", result.stderr)

    def test_a_second_recorder_of_one_file_does_not_start(self):
        first = Attached(self, "--", "sh", "-c", f"{CASES} mw-type; echo ready >&2; exec sleep 100")
        first.await_line("ready")
        for command in ("record", "explain"):
            second = verbtrace(command, "-o", first.path, "--", "echo", "started", status=125)
            self.assertEqual(second.stdout, "")
            self.assertIn("another verbtrace is writing it", second.stderr)
        first.process.terminate()
        self.assertEqual(verbs(first.finish().failures), ["alloc_mw"])
        self.assertEqual(list(first.path.parent.iterdir()), [first.path])

    def test_a_warning_beside_live_origins_is_said_to_be_garbled(self):
        warn = "echo 'WARNING: CPU: 0 PID: 1 at rxe_qp.c:1 made_up+0x1/0x2' >/dev/kmsg"
        for mode, notes in ("live", 1), ("off", 0):
            recording = record("sh", "-c", f"{warn}; {warn}", flags=[f"--origin={mode}"])
            kernel_log.take()
            self.assertEqual(len(select(recording.events, "note")), notes)
            self.assertEqual(recording.result.stderr.count("--origin=replay or off"), notes)

    def test_chatter_does_not_crowd_out_a_warning(self):
        recording = record("sh", "-c", "for i in $(seq 510); do echo '<7>rdma_rxe: chatter' >/dev/kmsg; done; "
                           "echo 'WARNING: CPU: 0 PID: 1 at rxe_qp.c:1 made_up+0x1/0x2' >/dev/kmsg", flags=QUICK)
        kernel_log.take()
        self.assertEqual(len(select(recording.events, "kernel_log", warning=True)), 1)
        self.assertEqual(len(select(recording.events, "kernel_log", warning=False)), 500)

    def test_not_found(self):
        result = record("/no/such/program", flags=QUICK, status=127).result
        self.assertIn("cannot run '/no/such/program'", result.stderr)
        self.assertIn("a command could not start", result.stderr)

    def test_not_executable(self):
        self.assertIn("Permission denied", record("/etc/passwd", flags=QUICK, status=126).result.stderr)

    def test_as_a_user_who_has_no_session(self):
        recording = record(CASES, "qp-raw-unprivileged", flags=[*QUICK, "-u", "nobody"], status=1)
        (call,) = recording.failures
        self.assertEqual((call["errno"], call["process"]["uid"]), ("EPERM", 65534))

    def test_as_the_user_who_ran_sudo(self):
        """The outer Python is the user's shell, and the inner one is sudo."""
        shell = ("import os, resource as r, subprocess as s, sys\n"
                 "r.setrlimit(r.RLIMIT_MEMLOCK, (12288, 1 << 20)); os.setresuid(65534, 65534, 0)\n"
                 "def sudo(): os.setresuid(0, 0, 0); r.setrlimit(r.RLIMIT_MEMLOCK, (1 << 20, 1 << 20))\n"
                 "sys.exit(s.call(sys.argv[1:], preexec_fn=sudo))")
        result = run("/usr/bin/python3", "-c", shell, VERBTRACE, "record", *QUICK, "-u", "nobody", "-o",
                     temp_dir() / "out", "--", "sh", "-c", "id -u; ulimit -l")
        self.assertEqual(result.stdout.split(), ["65534", "12"])

    def test_without_root(self):
        result = run("setpriv", "--reuid", "65534", VERBTRACE, "record", "-o", "/tmp/never", "--",
                     "true", status=125)
        self.assertIn("root", result.stderr)
        self.assertFalse(Path("/tmp/never").exists())

    def test_usage(self):
        for arguments in ([], ["-a", "--", "true"], ["-p", "x"], ["--origin=maybe", "-a"]):
            verbtrace("record", *arguments, status=125)


class Modules(unittest.TestCase):
    def test_without_the_modules_btf_only_details_of_rxe_are_missing(self):
        btf, path = temp_dir(), temp_dir() / "verbtrace.data"
        result = run("unshare", "-m", "sh", "-c",
                     f"cp /sys/kernel/btf/vmlinux {btf}; mount --bind {btf} /sys/kernel/btf; "
                     f"exec {VERBTRACE} record --origin=off -o {path} -- {program('async_failures')} cq-overflow")
        recording = Recording(path, result)
        event = select(recording.events, "async_event", event="IBV_EVENT_CQ_ERR")[0]
        made = select(recording.calls, verb="create_cq")[-1]
        self.assertEqual((event["device"], event["object"]), ("rxe0", made["object"]))
        self.assertIn("are not recorded: rdma_rxe has no BTF", result.stderr)
        self.assertEqual(list(select(recording.events, "host")[-1]["unhooked"]), ["rdma_rxe"])

    def test_modules_and_a_device_that_appear_during_the_run(self):
        run("rdma", "link", "delete", "rxe0")
        self.addCleanup(run, "rdma", "link", "add", "rxe0", "type", "rxe", "netdev", "d0")
        self.addCleanup(run, "rdma", "link", "delete", "late0", status=None)
        # An earlier recorder's hooks hold the modules until they are removed.
        deadline = time.monotonic() + 60
        while Path("/sys/module/ib_uverbs").exists() and time.monotonic() < deadline:
            run("rmmod", "rdma_ucm", "rdma_rxe", "ib_uverbs", status=None)
        self.assertFalse(Path("/sys/module/ib_uverbs").exists())
        script = f"""modprobe -a ib_uverbs rdma_ucm rdma_rxe && rdma link add late0 type rxe netdev d0
            until [ $(grep -c -e ib_uverbs_ioctl -e ucma_close /sys/kernel/debug/kprobes/list) = 3 ]
            do sleep 0.1; done
            {CASES} qp-inline; {CASES} cm-port-taken"""
        recording = record("sh", "-c", script, flags=QUICK, status=1)
        self.assertEqual(verbs(recording.failures), ["create_qp", "rdma_bind_addr"])
        self.assertEqual(recording.failures[0]["device"], "late0")
