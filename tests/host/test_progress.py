"""The line that shows on a terminal what a slow command is doing."""

import os
import pty
import select
import subprocess
import unittest

import support
import synthetic

ERASE = b"\r\x1b[K"


class Progress(unittest.TestCase):
    def test_it_is_shown_while_input_stalls_and_erased_before_the_output(self):
        path = synthetic.recording(synthetic.host(), *synthetic.start())
        master, slave = pty.openpty()
        self.addCleanup(os.close, master)
        with subprocess.Popen([support.VERBTRACE, "report", "--failed", "-"], stdin=subprocess.PIPE,
                              stdout=slave, stderr=slave, env={**os.environ, "TERM": "xterm"}) as report:
            os.close(slave)
            seen = b""
            while b" s)" not in seen and select.select([master], [], [], 120)[0]:
                seen += os.read(master, 4096)
            report.communicate(path.read_bytes())
        while not seen.endswith(b"\n"):
            seen += os.read(master, 4096)
        _, *drawn, last = seen.split(ERASE)
        self.assertRegex(drawn[0], rb"^verbtrace: reading .* \(\d+ s\)$")
        self.assertEqual(last, b"3 calls, 0 failed\r\n")
