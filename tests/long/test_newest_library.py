"""The calls that only Debian sid's rdma-core can make, on the mlx5 model."""

import shutil
import unittest

import support
from support import ROOT, run, select

# A guest sees the host's files, so the program runs in the root where it was built.
IN_ROOT = """set -e; mkdir -p sys
             for directory in dev proc sys; do mount --rbind /$directory $directory; done
             exec "$@\""""


class NewestLibrary(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.root = support.temp_dir()
        run(ROOT / "tests/long/sid-root", "ibverbs-providers", cwd=cls.root, timeout=None)
        header = next(support.kernel_part("newest", "headers").rglob("ib_user_ioctl_cmds.h"))
        shutil.copy(header, cls.root / "usr/include/rdma")
        shutil.copy(ROOT / "tests/long/newest_library.c", cls.root)
        run("unshare", "-r", "sh", "-c", "PATH=/usr/sbin:/usr/bin chroot . cc -D_GNU_SOURCE -o newest_library "
            "newest_library.c -libverbs -lrdmacm -lmlx5", cwd=cls.root)

    def in_guest(self, kernel, *arguments):
        result = support.vm("sh", "-c", IN_ROOT, "-", "verbtrace", *arguments, kernel=kernel,
                            flags=["--device", "mlx5"], cwd=self.root)
        return result, select(support.report(self.root / "out.data"))

    def test_the_data_direct_query_is_a_harmless_probe(self):
        for kernel in ("6.12", "newest"):
            with self.subTest(kernel):
                result, calls = self.in_guest(kernel, "explain", "--json", "-o", "out.data", "--",
                                              "chroot", ".", "/newest_library")
                query, = select(calls, verb="mlx5dv_get_data_direct_sysfs_path")
                self.assertEqual((query["errno"], query["harmless"]), ("ENODEV", True))
                answer, = support.json_lines(result.stdout)
                self.assertEqual((answer["verb"], answer["fix"]["verified"]), ("reg_mr", True))
                self.assertGreater(answer["seq"], query["seq"])

    def test_the_new_calls_are_decoded(self):
        result, calls = self.in_guest("newest", "record", "--origin=off", "-o", "out.data", "--",
                                      "chroot", ".", "/newest_library", "new-calls")
        last = {call["verb"]: call for call in calls}
        buffer = {"type": "IB_UVERBS_BUFFER_TYPE_DMABUF", "fd": 77, "addr": "0x2000", "length": 8192}
        expected = {
            "create_cq": {"buffer": {"ptr": "0x1000", "length": 4096, "fd": 76, "offset": 64}, "buf": buffer},
            "create_qp": {"buf": buffer, "rq_buf": buffer, "sq_buf": buffer},
            "create_srq": {"buf": buffer},
            "alloc_dmah": {"ph": 2},
            "qp_attach_comp_cntr": {"op_mask": ["IBV_QP_ATTACH_COMP_CNTR_OP_RECV"]},
            "modify_comp_cntr": {"value": 5},
            "read_comp_cntr": {"errors": 1},
            "dm_export_dmabuf_fd": {"pgoff": "0x30"},
        }
        self.assertNotIn("unknown", last)
        self.assertEqual({verb: last[verb]["args"] for verb in expected}, expected)
        self.assertEqual([last["query_port"]["reply"]["active_speed_ex"], last["query_port_speed"]["reply"]["port_speed"]],
                         [int(word) for word in result.stdout.split()])
        self.assertEqual((last["reg_mr"]["route"], last["reg_mr"]["errno"], last["reg_mr"]["args"]["length"]),
                         ("ioctl", None, 4096))
        self.assertEqual(last["get_context"]["args"]["fds"]["second"], 78)
        self.assertEqual(last["rdma_resolve_addrinfo"]["args"]["service_id"], "0x1234")
        self.assertEqual([(call["reply"]["event"], call["reply"]["param"]) for call in select(calls, verb="rdma_get_cm_event")],
                         [("RDMA_CM_EVENT_USER", {"arg": "0xabc"}), ("RDMA_CM_EVENT_INTERNAL", {"arg": "0x10"})])
        self.assertEqual([event["event"] for event in select(support.report(self.root / "out.data"), "cm_event")],
                         ["RDMA_CM_EVENT_USER", "RDMA_CM_EVENT_ADDRINFO_RESOLVED"])
        self.assertIn("scenarios have no dma-bufs",
                      support.verbtrace("extract", "--call", last["create_cq"]["seq"], self.root / "out.data", status=125).stderr)
