"""Sixty mistakes on the seven devices get the origin, cause and fix that the drivers' source gives."""

import unittest

import support

# Each has the arguments of tests/programs/card_failures.c, the function or library that refuses, a
# pattern for the cause, and the start of the fix.
MEMLOCK = ("ib_umem_get", "RLIMIT_MEMLOCK of 64 KiB", "raise RLIMIT_MEMLOCK")
CASES = {
    "mlx5": [
        ("send_wr 40000", "libmlx5", "max_send_wr is 40000", "cap.max_send_wr="),
        ("inline_data 2000", "libmlx5", "max_inline_data is 2000", "cap.max_inline_data=828"),
        ("srq_wr 70000", "libmlx5", "max_wr is 70000.* 32767", "attr.max_wr=32767"),
        ("path_mtu 5", "mlx5_core", "firmware refused.*INIT2RTR_QP", "path_mtu=1024"),
        ("dest_rd_atomic 17", "mlx5_ib_modify_qp", "is 17.* 16", "max_dest_rd_atomic=16"),
        ("sgid_index 9", "rdma_get_gid_attr", "no GID at index 9", "use GID 3"),
        ("locked_cq 8000", *MEMLOCK),
        ("ah_without_grh 0", "libmlx5", "RoCE.*needs a GRH", "is_global=1"),
        ("mr_protection 0", "ib_umem_get", "inaccessible.*peer memory.*dma-buf", "if it is a GPU's"),
        ("resize_cq 5000000", "mlx5_ib_resize_cq", "cqe is 5000000", "cqe=4194303"),
    ],
    "mlx5-ib": [
        ("recv_sge 40", "libmlx5", "max_recv_sge is 40", "cap.max_recv_sge="),
        ("recv_wr 40000", "libmlx5", "max_recv_wr is 40000", "cap.max_recv_wr="),
        ("pkey_index 200", "mlx5_ib_modify_qp", "is 200.* 128", "pkey_index=0"),
        ("rd_atomic 32", "mlx5_ib_modify_qp", "is 32.* 16", "max_rd_atomic=16"),
        ("srq_limit 64", "mlx5_ib_modify_srq", "srq_limit is 64", "srq_limit=63"),
        ("srq_resize 64", "mlx5_ib_modify_srq", "IBV_SRQ_MAX_WR", "drop IBV_SRQ_MAX_WR"),
        ("locked_qp 16000", *MEMLOCK),
        ("rtr_lacks_psn 0", "mlx5_ib_modify_qp", "lacks IBV_QP_RQ_PSN", "add IBV_QP_RQ_PSN"),
        ("cqe 6000000", "mlx5_ib_create_cq", "cqe is 6000000", "cqe=4194303"),
    ],
    "mlx4": [
        ("send_sge 33", "libmlx4", "is 33.* 32", "cap.max_send_sge=32"),
        ("inline_data 1025", "libmlx4", "max_inline_data is 1025", "cap.max_inline_data=928"),
        ("cqe 4194304", "libmlx4", "is 4194304.* 4194303", "cqe=4194303"),
        ("srq_wr 20000", "mlx4_ib_create_srq", "max_wr is 20000", "attr.max_wr=16383"),
        ("pkey_index 200", "mlx4_ib_modify_qp", "is 200.* 128", "pkey_index=0"),
        ("dest_rd_atomic 200", "mlx4_ib_modify_qp", "is 200.* 16", "max_dest_rd_atomic=16"),
        ("locked_srq 8000", *MEMLOCK),
        ("mcast_on 2", "ib_attach_mcast", "QP type RC", "create the QP with qp_type=UD"),
        ("rts_from_init 0", "mlx4_ib_modify_qp", "INIT.*straight to RTS", "move it to RTR"),
    ],
    "mlx4-sriov": [
        ("mw_type 2", "mlx4_SW2HW_MPT_wrapper", "SR-IOV is on", "turn SR-IOV off"),
        ("send_wr 20000", "libmlx4", "is 20000.* 16351", "cap.max_send_wr=16351"),
        ("srq_sge 40", "mlx4_ib_create_srq", "is 40.* 31", "attr.max_sge=31"),
        ("srq_resize 64", "mlx4_ib_modify_srq", "IBV_SRQ_MAX_WR", "drop IBV_SRQ_MAX_WR"),
        ("rd_atomic 200", "mlx4_ib_modify_qp", "is 200.* 128", "max_rd_atomic=128"),
        ("port_num 2", "libmlx4", "port_num is 2", "port_num=1"),
        ("mr_protection 1", "ib_umem_get", "read-only mapping", "map the range writable"),
        ("resize_cq 4194304", "libmlx4", "is 4194304.* 4194303", "cqe=4194303"),
    ],
    "qedr": [
        ("inline_data 257", "qedr_create_qp", "is 257.* 256", "cap.max_inline_data=256"),
        ("recv_sge 5", "qedr_create_qp", "is 5.* 4", "cap.max_recv_sge=4"),
        ("qp_type 3", "qedr_create_qp", "refuses qp_type=UC", "qp_type=RC"),
        ("pkey_index 1", "qedr_modify_qp", "pkey_index is 1", "pkey_index=0"),
        ("path_mtu 6", "qedr_modify_qp", "path_mtu is 6", "path_mtu=1024"),
        ("locked_mr 1048576", *MEMLOCK),
        ("locked_srq 8000", *MEMLOCK),
        ("cqe 0", "libqedr", "cqe is 0", "cqe=1"),
        ("is_global 0", "rdma_fill_sgid_attr", "RoCE.*needs a GRH", "ah_attr.is_global=1"),
    ],
    "qedr-iwarp": [
        ("send_sge 5", "qedr_create_qp", "is 5.* 4", "cap.max_send_sge=4"),
        ("send_wr 40000", "qedr_create_qp", "is 40000.* 32767", "cap.max_send_wr=21845"),
        ("srq_wr 40000", "qedr_create_srq", "is 40000.* 32767", "attr.max_wr=32767"),
        ("srq_limit 1000", "qedr_modify_srq", "is 1000.* 16", "srq_limit=15"),
        ("locked_cq 8000", *MEMLOCK),
        ("mr_access 2", "ib_uverbs_reg_mr", "lacks IBV_ACCESS_LOCAL_WRITE", "add IBV_ACCESS_LOCAL_WRITE"),
        ("busy_cq 0", "ib_destroy_cq_user", "still used by qp", "destroy qp"),
    ],
    "hfi1": [
        ("send_sge 97", "rvt_create_qp", "is 97.* 96", "cap.max_send_sge=96"),
        ("recv_wr 16384", "rvt_create_qp", "is 16384.* 16383", "cap.max_recv_wr=16383"),
        ("cqe 3145728", "rvt_create_cq", "is 3145728.* 3145727", "cqe=3145727"),
        ("srq_sge 0", "rvt_create_srq", "max_sge is 0", "attr.max_sge=1"),
        ("min_rnr_timer 32", "rvt_modify_qp", "is 32.* 31", "min_rnr_timer=31"),
        ("retry_cnt 8", "rvt_modify_qp", "is 8.* 7", "retry_cnt=7"),
        ("mr_empty 0", "rvt_reg_user_mr", "length is 0", "length=1"),
        ("comp_vector 999", "ib_uverbs_handler_UVERBS_METHOD_CQ_CREATE", "is 999", "comp_vector=0"),
    ],
}


class Cards(unittest.TestCase):
    def check(self, device):
        calls = "; ".join(f"{support.program('card_failures')} {case[0]}" for case in CASES[device])
        output = support.vm("verbtrace", "explain", "--all", "--json", "--", "sh", "-c", calls + "; true",
                            flags=["--device", device], cwd=support.temp_dir()).stdout
        failures = support.select(support.json_lines(output))
        self.assertEqual(len(failures), len(CASES[device]))
        for failure, (case, place, cause, fix) in zip(failures, CASES[device]):
            with self.subTest(case):
                self.assertIn(place, (failure["origin"]["function"], failure["origin"]["module"]))
                self.assertRegex(failure["cause"], cause)
                self.assertNotRegex(failure["cause"], "<value>|<at ")
                self.assertEqual(failure["fix"]["text"][:len(fix)], fix)

    def test_mlx5(self):
        self.check("mlx5")

    def test_mlx5_ib(self):
        self.check("mlx5-ib")

    def test_mlx4(self):
        self.check("mlx4")

    def test_mlx4_sriov(self):
        self.check("mlx4-sriov")

    def test_qedr(self):
        self.check("qedr")

    def test_qedr_iwarp(self):
        self.check("qedr-iwarp")

    def test_hfi1(self):
        self.check("hfi1")
