"""The guest is as verbtrace-vm promises."""

import os
import shutil
import socket
import time
import unittest
from pathlib import Path

import support

PORT = Path("/sys/class/infiniband/rxe0/ports/1")


class Guest(unittest.TestCase):
    def test_rxe0_is_active_on_d0(self):
        self.assertEqual((PORT / "state").read_text(), "4: ACTIVE\n")
        self.assertEqual((PORT / "gid_attrs/ndevs/1").read_text(), "d0\n")

    def test_gid_0_is_link_local_and_gid_1_is_ipv4(self):
        self.assertTrue((PORT / "gids/0").read_text().startswith("fe80:"))
        self.assertEqual((PORT / "gids/1").read_text(), "0000:" * 5 + "ffff:c000:0201\n")

    def test_an_emulated_kernel_keeps_off_cmpxchg16b(self):
        cpu = Path("/proc/cpuinfo").read_text()
        if "QEMU TCG" not in cpu:
            self.skipTest("the guest is not emulated")
        self.assertNotIn("cx16", cpu.split())

    def test_programs_are_on_the_path(self):
        self.assertEqual(shutil.which("verbtrace"), str(support.BUILD / "verbtrace"))

    def test_kernel_file_systems_are_mounted(self):
        types = {line.split()[2] for line in Path("/proc/mounts").read_text().splitlines()}
        self.assertLessEqual({"tracefs", "debugfs", "cgroup2", "bpf", "securityfs", "devpts"}, types)

    def test_host_name_resolves(self):
        self.assertEqual(socket.gethostbyname(socket.gethostname()), "192.0.2.1")

    def test_modprobe_finds_stock_modules(self):
        support.run("modprobe", "dummy", "numdummies=0")
        self.assertTrue(Path("/sys/module/dummy").is_dir())

    def test_clock_is_not_the_snapshots(self):
        run_began = os.stat("/run/verbtrace-vm/request-module").st_mtime
        self.assertGreater(time.time(), run_began - 1)
