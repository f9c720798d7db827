"""mlx5 on Debian's newest kernel, and `doctor` on one that is older than the usual two."""

import unittest

import support


class Newest(unittest.TestCase):
    def test_the_module_wraps_create_user_cq(self):
        result = support.vm("verbtrace", "inject", "--origin=off", "--backend=module", "-e",
                            "create_cq:error=EDQUOT", "--", support.program("cases"), "cq-depth",
                            kernel="newest", flags=["--device", "mlx5"], cwd=support.temp_dir(), status=2)
        self.assertIn("fired 1 time (back end: module)", result.stderr)


class Older(unittest.TestCase):
    def test_doctor_approves_only_what_records(self):
        script = "verbtrace doctor >&2; echo $?; verbtrace record true; echo $?"
        result = support.vm("sh", "-c", script, kernel="5.10", cwd=support.temp_dir())
        self.assertIn(result.stdout.split(), (["0", "0"], ["1", "125"]))
