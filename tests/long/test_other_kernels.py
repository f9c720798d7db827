"""mlx5 on Debian's newest kernel."""

import unittest

import support


class Newest(unittest.TestCase):
    def test_the_module_wraps_create_user_cq(self):
        result = support.vm("verbtrace", "inject", "--origin=off", "--backend=module", "-e",
                            "create_cq:error=EDQUOT", "--", support.program("cases"), "cq-depth",
                            kernel="newest", flags=["--device", "mlx5"], cwd=support.temp_dir(), status=2)
        self.assertIn("fired 1 time (back end: module)", result.stderr)
