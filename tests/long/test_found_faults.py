"""The faults that sweeps found in stock drivers still show. A kernel that mends one fails here."""

import re
import unittest

import support

# Each scenario, and what its run must say.
FAULTS = {
    "rxe-create-cq-leak": r"not freed: .* vmalloc_user in rxe_queue_init",
    "siw-reg-mr-leak": r"failed: \w+ in siw_mr_add_mem(?s:.*)in siw_umem_get",
    "mlx5-create-qp-einval": r"failed: \w+ under mlx5_ib_create_qp",
    "mlx4-detach-mcast-leak": r"not freed: .* in create_qp (?s:.*)WARNING: .*uverbs_destroy_ufile_hw",
    "mlx4-query-qp-einval": r"failed: \w+ \w+ mlx4_alloc_cmd_mailbox",
    "mlx4-rereg-mr-leak": r"not freed: .* in add_res_range",
    "mlx4-open-xrcd-leak": r"not freed: .* in add_res_range .* mlx4_ib_alloc_cq_buf",
    "qedr-create-cq-leak": r"not freed: .* in qedr_alloc_pbl_tbl",
    "qedr-create-qp-warning": r"not freed: .* under qedr_init_user_queue(?s:.*)WARNING: .*uverbs_destroy_ufile_hw",
    "qedr-reg-mr-efault": r"failed: .*umem_get.* qedr_reg_user_mr",
    "qedr-reg-mr-leak": r"not freed: .*umem_get.* qedr_reg_user_mr",
}


def in_its_guest(name, script, status=0):
    text = (support.ROOT / f"scenarios/{name}.scn").read_text()
    kernel, flags = re.search(r"(?m)^# guest: --kernel (\S+) (.*)", text).groups()
    result = support.vm("sh", "-c", script, name, kernel=kernel, flags=flags.split(), cwd=support.temp_dir(),
                        status=status)
    return result.stdout + result.stderr


class FoundFaults(unittest.TestCase):
    def test_faulty_error_paths(self):
        for name, words in FAULTS.items():
            with self.subTest(name):
                self.assertRegex(in_its_guest(name, "verbtrace replay --no-origin $0 2>&1 && dmesg"), words)

    def test_crashes(self):
        for name, function in ("qedr-reg-mr-oops", "free_mr_info"), ("mlx4-rereg-mr-oops", "mlx4_ib_dereg_mr"):
            with self.subTest(name):
                self.assertIn(function, in_its_guest(name, "verbtrace replay --no-origin $0", status=1))

    def test_the_leak_that_needs_no_fault(self):
        said = in_its_guest("hfi1-resize-srq-leak", "verbtrace sweep --inside --in rvt_alloc_rq -- rdmatest $0",
                            status=1)
        self.assertRegex(said, r"leak without any fault(?s:.*)rvt_alloc_rq < rvt_create_srq")
