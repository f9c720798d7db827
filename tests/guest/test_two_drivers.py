"""A failure is replayed on a device of the driver that refused it, whatever the devices are named."""

import unittest

import support

GUEST_OPTIONS = ["--siw"]
GUEST_KERNELS = ["6.12"]

# Both drivers refuse it: siw takes 6 entries, and rxe 32.
SCENARIO = """device siw0
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_send_wr=1 cap.max_recv_wr=1 cap.max_send_sge=64 => EINVAL
"""


def rdma(*words):
    support.run("rdma", *words)


class MissingQueue(unittest.TestCase):
    def test_a_receive_on_a_qp_with_an_srq_gives_an_errno_or_is_refused_in_words(self):
        scenario = """pd1 = alloc_pd
            cq1 = create_cq cqe=32
            srq1 = create_srq pd=pd1 attr.max_wr=4 attr.max_sge=1
            qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 srq=srq1 qp_type=RC cap.max_send_wr=1
            post_srq_recv srq=srq1
            post_recv qp=qp1 => EINVAL"""
        support.run(support.RDMATEST, "-d", "rxe0", "-", input=scenario)
        result = support.run(support.RDMATEST, "-d", "siw0", "-", input=scenario, status=125)
        self.assertIn(":6: the library of siw0 crashes on a post_recv to a QP that has no receive queue",
                      result.stderr)


class Recorded:
    @classmethod
    def setUpClass(cls):
        directory = support.temp_dir()
        (directory / "siw.scn").write_text(SCENARIO)
        cls.data = support.record(support.RDMATEST, directory / "siw.scn", flags=["--origin=off"]).path
        cls.extracted = directory / "extracted.scn"
        support.verbtrace("extract", "-o", cls.extracted, cls.data)

    def explain(self):
        (call,) = support.select(support.json_lines(support.verbtrace("explain", "--json", self.data).stdout))
        return call


class NamesSwapped(Recorded, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        for old, new in (("siw0", "iw7"), ("rxe0", "siw0")):
            rdma("dev", "set", old, "name", new)
            cls.addClassCleanup(rdma, "dev", "set", new, "name", old)

    def test_explain_gives_the_limit_of_siw(self):
        call = self.explain()
        self.assertEqual((call["origin"]["function"], call["origin"]["module"]), ("siw_create_qp", "siw"))
        self.assertRegex(call["fix"]["text"], r"cap\.max_send_sge=6\b")
        self.assertTrue(call["fix"]["verified"])

    def test_a_recording_and_its_scenario_follow_the_driver(self):
        self.assertIn("device siw0 driver=siw\n", self.extracted.read_text())
        for source in (self.data, self.extracted):
            self.assertIn("so iw7 stands in", support.verbtrace("replay", "--no-origin", source).stdout)


class DriverGone(Recorded, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        rdma("link", "delete", "siw0")
        cls.addClassCleanup(rdma, "link", "add", "siw0", "type", "siw", "netdev", "d0")

    def test_a_recording_is_not_replayed(self):
        self.assertFalse(self.explain().get("origin"))
        for command in (["replay"], ["replay", "--bisect"], ["extract", "--minimize"]):
            result = support.verbtrace(*command, self.data, status=125)
            self.assertIn("siw0 was a device of siw, and this host has none", result.stdout + result.stderr)

    def test_a_scenario_travels_and_a_device_can_be_named(self):
        for arguments in ([self.extracted], ["--device", "rxe0", self.data]):
            self.assertIn("rxe0 stands in, but is no device of siw",
                          support.verbtrace("replay", "--no-origin", *arguments).stdout)
            self.assertIn("rxe0 stands in", support.verbtrace("replay", "--bisect", *arguments, status=1).stderr)
