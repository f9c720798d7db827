"""Linux 6.1, made to do without what RHEL 8 lacks, and then without task storage as well."""

import unittest

import faults
import support
from async_cases import CASES, FAILURES

GUEST_OPTIONS = []
GUEST_KERNELS = ["6.1"]

RHEL_8 = "task_pt_regs,func_ip,attach_cookie,find_vma"


class Backports(unittest.TestCase):
    def test_origins_call_sites_and_library_probes(self):
        recording = support.record("sh", "-c", f"{FAILURES} lib-no-support; {CASES} qp-inline", flags=["--library"],
                                   env={"VERBTRACE_BPF_LACKS": RHEL_8}, status=1)
        self.assertEqual([call["origin"]["function"] for call in recording.failures],
                         ["ibv_alloc_dm", "rxe_qp_chk_cap"])
        self.assertEqual(recording.failures[1]["call_site"][0]["function"], "qp_inline")

    def test_the_lsm(self):
        """Debian's 5.10 has it, but not among the active ones."""
        recording = faults.inject(["dealloc_pd:error=EBUSY:when=1", "rdma_bind_addr:error=EADDRINUSE:when=2"],
                                  faults.FAULTED, "rxe0", "destroy", "bind",
                                  env={"VERBTRACE_BPF_LACKS": f"{RHEL_8},task_storage"})
        self.assertEqual([(call["verb"], call["backend"]) for call in recording.failures],
                         [("dealloc_pd", "lsm"), ("rdma_bind_addr", "lsm")])
