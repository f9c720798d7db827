"""What verbtrace-vm refuses before it starts a guest, and the cache that its scripts share."""

import signal
import subprocess
import os
import unittest

import support

COMMON = support.ROOT / "user/vm/host/common.sh"


class Usage(unittest.TestCase):
    def refused(self, *arguments):
        result = support.run(support.VERBTRACE_VM, *arguments, status=125)
        self.assertEqual(result.stdout, "")
        return result.stderr

    def test_no_command(self):
        self.assertIn("give a command", self.refused("--kernel", "6.1", "--"))

    def test_unknown_option_gets_a_suggestion(self):
        self.assertIn("'debuginfo'", self.refused("--debuginf0", "--", "true"))

    def test_bad_numbers(self):
        for option, value in (("timeout", "0"), ("timeout", "-1"), ("timeout", "1m"),
                              ("memory", "1"), ("cpus", ""), ("loss", "101"), ("loss", "nan")):
            with self.subTest(option=option, value=value):
                self.assertIn(f"--{option} takes", self.refused(f"--{option}={value}", "--", "true"))

    def test_architectures(self):
        self.assertIn("x86-64 or arm64, not 'riscv64'", self.refused("--arch", "riscv64", "--", "true"))
        self.assertIn("needs an x86-64 guest", self.refused("--arch", "arm64", "--device", "qedr", "--", "true"))

    def test_loss_needs_a_pair(self):
        self.assertIn("--pair", self.refused("--loss", "5", "--", "true"))

    def test_unknown_device_lists_the_known(self):
        self.assertIn("mlx4-sriov, qedr,", self.refused("--device", "mlx6", "--", "true"))

    def test_networks_that_a_device_cannot_have(self):
        for device, option, words in (("mlx5-ib", "--bond", "needs an Ethernet port"),
                                      ("hfi1", "--siw", "needs an Ethernet port"),
                                      ("mlx5", "--pair", "moves no packets")):
            with self.subTest(device=device):
                self.assertIn(words, self.refused("--device", device, option, "--", "true"))

    def test_firmware_errors_need_mlx5_and_a_known_command(self):
        self.assertIn("needs --device mlx5", self.refused("--firmware-error", "NOP:1:1", "--", "true"))
        self.assertIn("did you mean 'CREATE_QP'", self.refused(
            "--device", "mlx5", "--firmware-error", "CRAETE_QP:1:1", "--", "true"))

    def test_unknown_kernel(self):
        self.assertIn("newest, an installed kernel", self.refused("--kernel", "6.x", "--", "true"))

    def test_tree_that_is_not_built(self):
        self.assertIn("bzImage", self.refused("--kernel", support.temp_dir(), "--", "true"))


class Cache(unittest.TestCase):
    def setUp(self):
        self.entry = support.temp_dir() / "entry"

    def make(self, maker):
        script = f'. "$1"; maker() {{ {maker}; }}; cached "$2" maker'
        process = subprocess.Popen(["bash", "-c", script, "-", COMMON, self.entry], text=True,
                                   stdin=subprocess.PIPE, stderr=subprocess.PIPE,
                                   start_new_session=True)
        self.addCleanup(process.__exit__, None, None, None)
        return process

    def test_failed_maker_leaves_no_entry(self):
        self.assertNotEqual(self.make("touch half; false; touch rest").wait(), 0)
        self.assertFalse(self.entry.exists())

    def test_killed_maker_is_started_afresh(self):
        killed = self.make("touch half; echo begun; read -r")
        killed.stderr.readline()
        os.killpg(killed.pid, signal.SIGKILL)
        self.assertEqual(self.make("touch whole").wait(), 0)
        self.assertEqual(os.listdir(self.entry), ["whole"])

    def test_second_process_waits_and_reuses(self):
        first = self.make("touch first; echo begun; read -r")
        first.stderr.readline()
        second = self.make("touch second")
        self.assertIn("waiting", second.stderr.readline())
        first.communicate("\n")
        self.assertEqual(second.wait(), 0)
        self.assertEqual(os.listdir(self.entry), ["first"])
