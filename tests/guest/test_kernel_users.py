"""NVMe-oF's real initiator and target under --kernel-users."""

import unittest

import support
from support import select

GUEST_LONG_KERNELS = ["6.1"]
CONSUMERS = support.ROOT / "tests/consumers"
STEPS = ["plain_netdev", "nvme_target 192.0.2.1 4420", "nvme_target 198.51.100.1 4421",
         "nvme_connect 192.0.2.1 4444", "nvme_connect 192.0.2.77 4420",
         "nvme_connect 192.0.2.1 4420", "nvme_io 4", "nvme_disconnect"]


class KernelUsers(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        # The modules are loaded during the recording. Live origins take 6.1 too long to arm.
        flags = ["--kernel-users"] + ([] if support.HAS_MULTI_KPROBES else ["--origin=off"])
        cls.run_ = support.record("sh", "-c", "; ".join(f"{CONSUMERS} {step}" for step in STEPS),
                                  flags=flags)

    def test_each_mistake_and_nothing_else_fails(self):
        failed = support.report("--failed", self.run_.path)
        self.assertEqual(
            [(it["consumer"], it.get("errno") or it["event"], it.get("status"), it.get("cause_id"))
             for it in failed],
            [("nvmet_rdma", "ENODEV", None, None),
             ("nvme_rdma", "RDMA_CM_EVENT_REJECTED", 8, "no_listener"),
             ("nvme_rdma", "RDMA_CM_EVENT_ADDR_ERROR", -110, "no_neighbour")])
        self.assertFalse([it for it in failed if it.get("background")])
        self.assertEqual(failed[0]["args"]["addr"], "198.51.100.1:4421")
        self.assertEqual(failed[0]["call_site"][0]["function"], "nvmet_rdma_enable_port")
        if support.HAS_MULTI_KPROBES:
            self.assertEqual(failed[0]["origin"]["function"], "cma_acquire_dev_by_src_ip")
        self.assertIn("Connect rejected: status 8", failed[1]["kernel_log"][0])
        self.assertIn("no listener on this host took a request for port 4444",
                      [it["text"] for it in select(self.run_.events, "cm_trace")])

    def test_the_two_ends_name_each_other(self):
        def numbers(consumer):
            made = select(self.run_.calls, consumer=consumer, verb="create_qp", device="rxe0")
            changes = select(self.run_.calls, consumer=consumer, verb="modify_qp")
            return ([call["reply"]["qp_num"] for call in made][-2:],
                    [call["args"]["dest_qp_num"] for call in changes if "dest_qp_num" in call["args"]])

        self.assertEqual(numbers("nvme_rdma"), numbers("nvmet_rdma")[::-1])

    def test_the_initiator_destroys_what_it_made(self):
        calls = select(self.run_.calls, consumer="nvme_rdma")
        for make, destroy in [("rdma_create_id", "rdma_destroy_id"), ("alloc_pd", "dealloc_pd"),
                              ("create_qp", "destroy_qp"), ("alloc_mr", "dereg_mr")]:
            made = [call["object"] for call in select(calls, verb=make)]
            self.assertTrue(made, make)
            self.assertCountEqual([call["object"] for call in select(calls, verb=destroy)], made)
