"""verbtrace-vm's streams, statuses and set-ups, each in a real guest."""

import os
import pty
import random
import re
import signal
import subprocess
import unittest
from pathlib import Path

import support
from support import vm

COMMAND = [str(support.BUILD / "verbtrace-vm"), "--timeout", "300"]
GIDS = "cat /sys/class/infiniband/rxe0/ports/1/gids/[01]"


class Streams(unittest.TestCase):
    def test_arguments_streams_files_and_status(self):
        share = support.temp_dir() / "it's a, b"
        share.mkdir()
        outside = support.temp_dir() / "file"
        outside.write_text("host\n")
        words = ["", "a b", "'\"$x\\", "two\nlines", "*", "é"]
        script = """printf '[%s]' "$@" "$PWD" "$SETTING"; cat "$0" >&2; echo guest >"$0"
                    echo kept >made; sleep 1000 & exit 7"""
        result = vm("sh", "-c", script, outside, *words, cwd=share, env={"SETTING": "x y"}, status=7)
        self.assertEqual(result.stdout, "".join(f"[{word}]" for word in [*words, share, "x y"]))
        self.assertEqual(result.stderr.splitlines()[-1], "host")
        self.assertEqual((share / "made").read_text(), "kept\n")
        self.assertEqual(outside.read_text(), "host\n")

    def test_binary_data_passes_both_ways(self):
        data = random.Random(1).randbytes(3_000_000)
        self.assertEqual(vm("cat", input=data, text=False, kernel="6.1").stdout, data)

    def test_terminal_is_passed_on(self):
        pid, terminal = pty.fork()
        if not pid:
            os.execv(COMMAND[0], [*COMMAND, "--", "sh", "-c", "tty; sleep 1000"])
        seen = b""
        while b"/dev/pts/0" not in seen:
            seen += os.read(terminal, 4096)
        os.write(terminal, b"\x03")
        self.assertEqual(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), 128 + signal.SIGINT)
        os.close(terminal)


class Statuses(unittest.TestCase):
    def test_commands_that_cannot_start(self):
        self.assertIn("cannot run no-such-program", vm("no-such-program", status=127).stderr)
        vm("/etc/passwd", status=126)

    def test_signal_reaches_the_command(self):
        script = "trap 'kill -USR1 $$' TERM; echo up; sleep 1000 & wait"
        with subprocess.Popen([*COMMAND, "--", "sh", "-c", script], stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE) as process:
            self.assertEqual(process.stdout.readline(), b"up\n")
            process.terminate()
            self.assertEqual(process.wait(), 128 + signal.SIGUSR1)

    def test_panic_is_1_and_keeps_the_console(self):
        script = "echo '<2>early words' >/dev/kmsg; seq -f '<2>%0200g' 100 | while read -r l; do echo $l >/dev/kmsg; done"
        for flags in ([], ["--console"]):
            with self.subTest(flags=flags):
                result = vm("sh", "-c", f"{script}; echo c >/proc/sysrq-trigger", flags=flags, status=1,
                            env={"TMPDIR": str(support.temp_dir())})
                self.assertIn("Kernel panic", result.stderr)
                self.assertEqual(result.stdout, "")
                kept = Path(re.search(r"whole console is in (\S+)", result.stderr)[1])
                self.assertRegex(kept.read_text(), r"(?s)early words.*Kernel panic")

    def test_timeout_is_125(self):
        self.assertIn("timed out", vm("sleep", 1000, timeout=2, status=125).stderr)

    def test_bad_modules_are_refused(self):
        other = support.build_module("6.1", "verbtrace")
        for file, words in ((other, "but the guest runs 6.12"), ("/etc/passwd", "not a kernel module"),
                            ("missing.ko", "cannot find")):
            with self.subTest(file=file):
                self.assertIn(words, vm("true", flags=["--module", file], status=125).stderr)


class Setups(unittest.TestCase):
    def test_module_replaces_the_stock_one_under_a_bond_with_siw(self):
        script = f"""cat /sys/module/rdma_rxe/taint; modinfo -F intree rdma_rxe; rdma link; {GIDS}
                     find /usr/lib/debug/lib/modules -name rdma_rxe.ko -exec cmp {{}} "$0" \\; -print"""
        for kernel in support.KERNELS:
            with self.subTest(kernel=kernel):
                module = support.build_module(kernel, "rxe")
                result = vm("sh", "-c", script, module, kernel=kernel,
                            flags=["--module", module, "--bond", "--siw", "--debuginfo"])
                self.assertRegex(result.stdout, r"^OE\nlink rxe0/1 state ACTIVE .* bond0 \n"
                                 r"link siw0/1 state ACTIVE .*\nfe80:.*\n.*:ffff:c000:0201\n"
                                 r"/usr/lib/debug/.*/rdma_rxe.ko\n$")

    def test_pair_exchanges_rdma_until_packets_are_dropped(self):
        script = """if [ $VERBTRACE_VM = 1 ]; then exec ibv_rc_pingpong -g 1 -n 5; fi
                    until ibv_rc_pingpong -g 1 -n 5 $VERBTRACE_VM_PEER; do sleep 0.2; done; exit 9"""
        result = vm("sh", "-c", script, flags=["--pair"], status=9)
        self.assertEqual(result.stdout.count("5 iters in"), 2)
        result = vm("sh", "-c", "busybox ping -c 1 -W 1 $VERBTRACE_VM_PEER",
                    flags=["--pair", "--loss", "100"], status=1)
        self.assertEqual(result.stdout.count("100% packet loss"), 2)
