"""What becomes of the calls of the kernel's own users in a report, and of those in the background."""

import unittest

import support
import synthetic
from support import select

FILES = {"nvme_rdma": 1 << 30, "nvmet_rdma": (1 << 30) + 1}


def call(consumer, verb, args=None, reply=None, pid=7, errno=None, **notes):
    notes = {"consumer": consumer, "comm": "kworker/0:1", "device": "rxe0", **notes}
    return synthetic.call(verb, args, reply, pid=pid, fd=FILES[consumer], notes=notes,
                          **({"errno": errno} if errno else {}))


def event(consumer, name, own, peer, status=0, pid=7, **notes):
    reply = {"event": name, "status": status, "id": 1, "src_addr": own, "dst_addr": peer}
    return call(consumer, "rdma_get_cm_event", reply=reply, pid=pid, **notes)


def dead_address(**notes):
    return [call("nvme_rdma", "rdma_create_id", {"ps": "TCP"}, {"id": 1}, **notes),
            event("nvme_rdma", "ADDR_ERROR", "0.0.0.0:5", "192.0.2.9:4420", -110, **notes)]


class KernelUsers(unittest.TestCase):
    def test_a_rejection_is_tied_to_what_failed_in_another_thread_of_the_target(self):
        client, server = "192.0.2.1:5000", "192.0.2.1:4420"
        path = synthetic.recording(
            synthetic.host(),
            call("nvme_rdma", "rdma_create_id", {"ps": "TCP"}, {"id": 1}, pid=5),
            event("nvme_rdma", "ROUTE_RESOLVED", client, server, pid=6),
            event("nvmet_rdma", "CONNECT_REQUEST", server, client, pid=7),
            call("nvmet_rdma", "alloc_pd", errno="ENOMEM", pid=8),
            call("nvmet_rdma", "rdma_reject", {"id": 1}, pid=8),
            event("nvme_rdma", "REJECTED", client, server, 28, pid=9))
        rejected, = select(support.report("--failed", path), "cm_event")
        self.assertEqual((rejected["consumer"], rejected["peer"]["consumer"]),
                         ("nvme_rdma", "nvmet_rdma"))
        self.assertIn("alloc_pd had failed with ENOMEM in nvmet_rdma", rejected["cause"])

    def test_a_programs_failure_comes_before_an_earlier_one_in_the_background(self):
        path = synthetic.recording(synthetic.host(), *dead_address(background=True),
                                   *synthetic.start(), synthetic.create_qp(2, 513, errno="EINVAL"))
        text = support.verbtrace("report", "--failed", path).stdout
        self.assertLess(text.index("create_qp on rxe0 failed"), text.index("(nvme_rdma in kworker"))
        self.assertIn("may have nothing to do with the recorded processes", text)

    def test_a_scenario_says_whose_calls_it_repeats(self):
        path = synthetic.recording(synthetic.host(), *dead_address(),
                                   call("nvme_rdma", "alloc_mr", {"pd": 3}, errno="ENOMEM"))
        self.assertIn("of nvme_rdma, as a program would make it",
                      support.verbtrace("extract", path).stdout)
        self.assertIn("alloc_mr (call 3) cannot be replayed",
                      support.verbtrace("extract", "--call", 3, path, status=125).stderr)
