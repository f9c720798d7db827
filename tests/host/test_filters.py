"""The filters of `report`, its lines on a terminal, and "-" as an input."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import unicodedata
import unittest

import support
from support import select
from synthetic import call, create_qp, host, modify_qp, recording, start

SAMPLE = support.ROOT / "tests/samples/version1.data"
COLOUR = re.compile(r"\033\[[\d;]*m")


def on_terminal(columns, *arguments, **env):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = subprocess.Popen([support.VERBTRACE, *arguments], stdout=theirs,
                               env={**os.environ, "TERM": "xterm", "NO_COLOR": "", **env})
    os.close(theirs)
    text = b""
    try:
        while piece := os.read(ours, 65536):
            text += piece
    except OSError:
        pass
    os.close(ours)
    assert process.wait() == 0
    return text.decode().replace("\r\n", "\n")


def width(line):
    return sum(1 + (unicodedata.east_asian_width(c) == "W") for c in COLOUR.sub("", line))


class Filters(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        other = {"pid": 200, "fd": 2}
        cls.path = recording(
            host(), *start(cgroup="/jobs/a/step"),
            {"process": {"pid": 200, "comm": "other", "cgroup": "/jobs/ab"}},
            {"file": {"file": 2, "node": "uverbs1", "device": "siw0"}},
            call("alloc_pd", errno="ENOMEM", **other),
            call("reg_mr", {"pd": 0, "length": 1}, {"mr": 2}),
            call("reg_mr", {"pd": 0, "length": 2}, {"mr": 3}, duration_ns=10**9),
            create_qp(4), modify_qp(4, "RTS", errno="EINVAL"),
            {"event": {"kind": "completion", "failed": True, "pid": 100, "device": "rxe0", "qp_num": 20,
                       "status": "IBV_WC_RETRY_EXC_ERR"}},
            {"event": {"kind": "lost", "count": 3}})

    def kept(self, *options):
        return [each.get("verb", each["kind"]) for each in support.report(*options, self.path)
                if each["kind"] != "host"]

    def test_each_filter_and_losses_pass_them_all(self):
        for options, verbs in {
            "-e modify_qp,IBV_ALLOC_PD": "alloc_pd alloc_pd modify_qp",
            "-e create_cq -e poll_cq": "create_cq completion",
            "-e mlx5dv_devx_obj_create,alloc_td,rdma_connect": "",
            "-d siw0": "alloc_pd",
            "--slower 500ms": "reg_mr",
            "--cgroup /sys/fs/cgroup/jobs/ab/": "alloc_pd",
            "--failed --cgroup jobs/a": "modify_qp completion",
            "--failed --cgroup / -e alloc_pd": "alloc_pd",
        }.items():
            with self.subTest(options):
                self.assertEqual(self.kept(*options.split()), [*verbs.split(), "lost"])

    def test_hidden_calls_still_name_objects_and_are_counted(self):
        text = support.verbtrace("report", "--slower", "1s", self.path).stdout
        self.assertIn("mr2 = reg_mr pd=pd1 length=2 => ok <1.000 s>\n", text)
        self.assertIn("1 call, 0 failed, 3 lost; the filter hides 7 calls, 3 failures\n", text)
        (failure,) = select(support.report("-e", "modify_qp", self.path))
        self.assertEqual(failure["history"][0]["verb"], "create_qp")

    def test_mistakes(self):
        for options, message in {
            "-e reg_mr,creat_qp": "unknown verb 'creat_qp' (did you mean 'create_qp'?)",
            "-e connect": "did you mean 'rdma_connect'?",
            "-e alloc_tdd": "did you mean 'alloc_td'?",
            "-e mlx5dv_devx_obj_craete": "did you mean 'mlx5dv_devx_obj_create'?",
            "-e reg_mr,": "-e takes names",
            "--slower 5": "--slower takes a time",
        }.items():
            self.assertIn(message, support.verbtrace("report", *options.split(), self.path, status=125).stderr)
        self.assertIn("there is no device 'rxe1' in the recording (there is rxe0)",
                      support.verbtrace("report", "-d", "rxe1", self.path).stderr)


class Terminal(unittest.TestCase):
    def test_lines_fit_and_keep_their_results(self):
        failures = [each for each in select(support.report(SAMPLE)) if each["errno"]]
        self.assertTrue(failures)
        for columns in (80, 131):
            lines = on_terminal(columns, "report", SAMPLE, NO_COLOR="1").split("\n")
            self.assertLessEqual(max(map(len, lines)), columns)
            for failure in failures:
                line = next(line for line in lines if line.startswith(f"{failure['seq']:6} "))
                self.assertRegex(line, f"{failure['verb']} .*=> {failure['errno']}")

    def test_failures_are_red_and_a_pipe_gets_all(self):
        path = recording(host(command=["漢" * 90, "x" * 200]), *start(), create_qp(2, 513, errno="EINVAL"))
        text, piped = on_terminal(80, "report", path), support.verbtrace("report", path).stdout
        self.assertLessEqual(max(map(width, text.split("\n"))), 80)
        self.assertRegex(text, r"\033\[1;31mcreate_qp\033\[0m .*\.\.\. =>\033\[1;31m EINVAL")
        self.assertEqual((text.count("漢"), COLOUR.sub("", text).count("x")), (90, piped.count("x") - 3))
        self.assertIn("cap.max_inline_data=513 => EINVAL\n", piped)
        self.assertNotIn("\033", piped + on_terminal(80, "report", path, NO_COLOR="1"))


class StandardInput(unittest.TestCase):
    def test_a_dash_reads_a_pipe_as_a_name_reads_the_file(self):
        for command, status in (("report {}", 0), ("report --failed --json {}", 0), ("extract {}", 0),
                                ("diff {} " + str(SAMPLE), 0), ("diff " + str(SAMPLE) + " {}", 0)):
            with self.subTest(command):
                named = support.verbtrace(*command.format(SAMPLE).split(), status=status, text=False)
                piped = support.verbtrace(*command.format("-").split(), status=status, text=False,
                                          input=SAMPLE.read_bytes())
                self.assertEqual(len(piped.stdout.splitlines()), len(named.stdout.splitlines()))
                self.assertTrue(piped.stdout)
