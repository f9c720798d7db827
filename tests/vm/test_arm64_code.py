"""The reading of arm64 code, against code that runs: as a program, under qemu-aarch64."""

import unittest

import support
from host import test_check_shapes as shapes

SYSTEM = support.run(support.ROOT / "user/vm/host/fetch-root", "--arch", "arm64", timeout=None).stdout.strip()
QEMU = ["qemu-aarch64", "-cpu", "max,pauth-impdef=on", "-L", SYSTEM]
ARM64 = shapes.Target("aarch64", "aarch64-linux-gnu-", [*QEMU, support.program("step_shapes", "arm64")])


class Shapes(shapes.Shapes):
    target = ARM64


class Statuses(shapes.Statuses):
    target = ARM64


class Arithmetic(unittest.TestCase):
    def test_random_instructions_give_what_the_cpu_gives(self):
        *differences, compared = support.run(*QEMU, support.program("compare_arm64", "arm64")).stdout.splitlines()
        self.assertEqual(differences[:10], [])
        self.assertGreater(int(compared), 5000)
