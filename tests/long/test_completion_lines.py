"""Where rxe and siw set an error status, and scenarios of completions that a good kernel passes."""

import shutil
import unittest
from pathlib import Path

import support

FAILURES = support.program("async_failures")
# The first two assignments are alike, so the compiler may merge them with rxe's own.
PLANTED = """\
	if (wqe->dma.length == 1001) {
		wqe->status = IB_WC_LOC_QP_OP_ERR;
		goto err;
	}
	if (wqe->wr.opcode == IB_WR_RDMA_READ && wqe->dma.length > 2000) {
		wqe->status = IB_WC_LOC_QP_OP_ERR;
		goto err;
	}
	if (wqe->wr.opcode == IB_WR_SEND && wqe->dma.length == 1003) {
		wqe->status = IB_WC_LOC_LEN_ERR;
		goto err;
	}
"""
# The requests that run into them, and the line of each test in PLANTED.
REQUESTS = [("RDMA_WRITE", 1001, 0), ("RDMA_READ", 2002, 4), ("SEND", 1003, 8)]


def source_line(place):
    return Path(place["file"]).read_text().splitlines()[place["line"] - 1]


def plant(kernel):
    """Builds the changed rxe. Returns the module, and the line at which PLANTED starts."""
    source = support.temp_dir() / "rxe"
    shutil.copytree(support.kernel_part(kernel, "source") / "drivers/infiniband/sw/rxe", source)
    before, start, rest = (source / "rxe_req.c").read_text().partition("\topcode = next_opcode(qp")
    (source / "rxe_req.c").write_text(before + PLANTED + start + rest)
    return support.build_module(kernel, source), before.count("\n") + 1


def exchange(opcode, length):
    """The built-in exchange, with one request."""
    start = (support.ROOT / "scenarios/rc-exchange.scn").read_text().partition("post_send")[0]
    remote = "" if opcode == "SEND" else " wr.rdma.remote_addr=mem1+4096 wr.rdma.rkey=mr1.rkey"
    return (f"{start}post_send qp=qp1 opcode={opcode} sg_list.addr=mem1 sg_list.length={length} "
            f"sg_list.lkey=mr1.lkey{remote}\npoll_cq cq=cq1 qp=qp1 => SUCCESS\n")


class Completions(unittest.TestCase):
    def setUp(self):
        self.share = support.temp_dir()

    def shell(self, script, **options):
        return support.vm("sh", "-c", script, cwd=self.share, **options).stdout

    def test_the_suites_atomic_write_is_bad_on_6_1_and_good_on_6_12(self):
        shutil.copytree(support.rdma_core_suite(), self.share / "tests")
        bisect = "verbtrace replay --bisect x.scn >&2; echo $?"
        self.assertEqual(self.shell(
            "verbtrace record --origin=off -- /usr/bin/python3 tests/run_tests.py --dev rxe0 --gid 1 "
            f"-k test_qp_ex_rc_atomic_write >&2; verbtrace extract -o x.scn; {bisect}", kernel="6.1"), "1\n")
        support.verbtrace("extract", "--c", "-o", "x.c", "x.scn", cwd=self.share)
        support.run("cc", "-Wall", "-Werror", "x.c", "-libverbs", "-lrdmacm", cwd=self.share)
        self.assertEqual(self.shell(f"{bisect}; ./a.out"), "0\npoll_cq: ok\n")

    def test_planted_statuses_are_found_and_their_scenarios_pass_without_them(self):
        module, first = plant("6.12")
        for index, (opcode, length, _) in enumerate(REQUESTS):
            (self.share / f"{index}.scn").write_text(exchange(opcode, length))
        answers = support.json_lines(self.shell(
            "for n in 0 1 2; do verbtrace explain --json -o $n.data $n.scn; done", flags=["--module", module]))
        self.assertEqual(len(answers), len(REQUESTS))
        for answer, (opcode, length, line) in zip(answers, REQUESTS):
            with self.subTest(opcode):
                self.assertEqual(answer["origin"]["function"], "rxe_requester")
                self.assertEqual(answer["check"]["line"], first + line)
                self.assertEqual(answer["origin"]["line"], first + line + ("line_of_test" not in answer["origin"]))
                self.assertEqual(answer["cause_id"], "check")
                self.assertIn(length, [value["value"] for value in answer["check"]["values"]])
        self.assertEqual(answers[-1]["origin"]["line"], first + 9)
        self.shell("for n in 0 1 2; do verbtrace extract $n.data | verbtrace replay --bisect - || exit; done")

    def test_a_receive_in_an_srq_is_followed_to_the_check_on_its_region(self):
        (answer,) = support.json_lines(self.shell(
            f"verbtrace record --origin=off -- {support.program('field')} ud-srq-past-region >&2; "
            "verbtrace explain --json", flags=["--debuginfo"]))
        self.assertEqual((answer["origin"]["function"], answer["check"]["function"], answer["cause_id"]),
                         ("rxe_receiver", "mr_check_range", "out_of_bounds"))

    def test_siw(self):
        answers = support.json_lines(self.shell(
            f"rdma link delete rxe0; verbtrace explain --all --json -- {FAILURES} cm-wrong-lkey cm-tiny-receive",
            flags=["--siw", "--debuginfo"]))
        origins = {answer["status"]: answer["origin"] for answer in answers if "origin" in answer}
        self.assertEqual(origins["IBV_WC_LOC_QP_OP_ERR"]["function"], "siw_qp_sq_process")
        self.assertIn("= SIW_WC_LOC_LEN_ERR", source_line(origins["IBV_WC_LOC_LEN_ERR"]))
