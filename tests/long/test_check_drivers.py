"""The search for checks, over the code of drivers whose hardware is not here."""

import platform
import unittest
from pathlib import Path

import support

WALK_MODULE = Path(support.VERBTRACE).parent / "tests/walk_module"


def walk(kernel, part, module, walks, *functions):
    path = next(support.kernel_part(kernel, part).rglob(f"{module}.ko*"))
    return support.json_lines(support.run(WALK_MODULE, path, walks, *functions, env={"DEBUGINFOD_URLS": ""}).stdout)


@unittest.skipUnless(platform.machine() == "x86_64", "only x86-64 code is understood")
class HardwareDrivers(unittest.TestCase):
    def test_nearly_every_error_has_a_deciding_check(self):
        for module in ("mlx4_ib", "mlx5_ib", "qedr", "hfi1", "rdmavt"):
            with self.subTest(module):
                results = walk("6.1", "image", module, 2)
                settled = [result for result in results if "check" in result]
                self.assertGreater(len(settled), 20)
                self.assertGreater(len(settled), 0.9 * len(results))

    def test_the_capacity_checks_of_qedr_are_told_apart(self):
        checks = [result["check"] for result in walk("6.1", "debug", "qedr", 1500, "qedr_create_qp") if "check" in result]
        inlined = [check for check in checks if check["function"] == "qedr_check_qp_attrs"]
        fields = {value.get("field") for check in inlined for value in check["values"]}
        self.assertLessEqual({"max_send_wr", "max_inline_data", "max_send_sge", "max_recv_sge"}, fields)
