"""`verbtrace diff` on made-up recordings."""

import random
import unittest

import support
from synthetic import call, churn, create_qp, host, mark, modify_qp, recording, start


def diff(good, bad, status):
    result = support.verbtrace("diff", "--json", recording(*good), recording(*bad), status=status)
    return support.json_lines(result.stdout)


def sides(findings, topic):
    return {item["name"]: (item["good"], item["bad"])
            for item in support.select(findings, "finding", topic=topic)}


def connection(handle, psn, tid, mtu="1024", **rtr):
    path = {"rq_psn": psn, "dest_qp_num": psn + 1, "path_mtu": mtu}
    return [create_qp(handle, tid=tid), modify_qp(handle, "INIT", tid=tid),
            modify_qp(handle, "RTR", "STATE|RQ_PSN|DEST_QPN|PATH_MTU", path, tid=tid, **rtr)]


def register(address, **keys):
    return call("reg_mr", {"pd": 0, "addr": address, "length": 1 << 20}, {"mr": 9}, **keys)


BEGIN = [host(), *start()]


def outcomes(findings):
    return [(item.get("mark"), item["name"], item["good"], item["bad"])
            for item in support.select(findings, "finding", topic="outcome")]


def create_cq(cqe, **keys):
    return call("create_cq", {"cqe": cqe, "channel": 0xffffffff}, {"cq": 5}, **keys)


def suite(seed, resize=None, atomic=(), marked=True):
    """Tests that draw sizes and numbers of rounds at random, some of them meant to fail."""
    draw = random.Random(seed).randint
    tests = {
        "test_sizes": [create_cq(draw(1, 9999)) for _ in range(draw(12, 20))],
        "test_too_large": [create_cq(draw(40000, 90000), errno="EINVAL") for _ in range(draw(1, 5))],
        "test_one_draw": [create_qp(2, draw(1, 512))],
        "test_bad_port": [call("query_port", {"port_num": draw(2, 4)}, errno="EINVAL")],
        "test_resize": [create_cq(draw(1, 9999)), call("resize_cq", {"cq": 5, "cqe": 1}, errno=resize)],
        "test_atomic": [create_qp(3), *atomic],
    }
    return [host(gid=f"fe80::{draw(1, 9999)}:ff:fe00:1"), *start(),
            *(line for name, lines in tests.items() for line in [mark(name)][:marked] + lines)]


class SuiteTest(unittest.TestCase):
    ERROR = {"event": {"kind": "completion", "failed": True, "status": "IBV_WC_LOC_QP_OP_ERR"}}

    def test_random_values_are_no_difference(self):
        for seed in range(0, 12, 2):
            for marked in (True, False):
                with self.subTest(seed=seed, marked=marked):
                    self.assertEqual(diff(suite(seed, marked=marked), suite(seed + 1, marked=marked), 0), [])

    def test_differences_in_both_directions_and_nothing_else(self):
        findings = diff(suite(1, "EINVAL"), suite(2, atomic=[self.ERROR]), status=1)
        self.assertEqual(outcomes(findings), [("test_resize", "resize_cq", "EINVAL", "success"),
                                              ("test_atomic", "completion", None, "IBV_WC_LOC_QP_OP_ERR")])
        self.assertEqual(len(findings), 2)

    def test_marks_of_one_run_alone_are_passed_over(self):
        findings = diff(suite(1, "EINVAL", marked=False), suite(2, atomic=[self.ERROR]), status=1)
        self.assertEqual([item["name"] for item in findings], ["completion", "resize_cq"])

    def test_a_failure_that_moves_to_another_section(self):
        def run(first, second):
            return [*BEGIN, mark("a"), create_qp(2, errno=first), create_cq(1),
                    mark("b"), create_qp(3, errno=second)]

        self.assertEqual(outcomes(diff(run("EPERM", None), run(None, "EPERM"), status=1)),
                         [("a", "create_qp", "EPERM", "success"), ("b", "create_qp", "success", "EPERM")])

    def test_another_errno_is_one_difference(self):
        good, bad = ([*BEGIN, create_qp(2, errno=errno)] for errno in ("EINVAL", "EOPNOTSUPP"))
        self.assertEqual([(item["good"], item["bad"], item["count"]) for item in diff(good, bad, status=1)],
                         [("EINVAL", "EOPNOTSUPP", 1)])

    def test_the_one_of_two_like_failures_that_is_gone(self):
        def run(size, errno):
            return [*BEGIN, *(call("reg_mr", {"pd": 0, "length": size + i, "access": access}, {"mr": 9}, errno=err)
                              for i, (access, err) in enumerate([("REMOTE_WRITE", errno), ("REMOTE_ATOMIC", "EINVAL")]))]

        [outcome] = support.select(diff(run(100, "EINVAL"), run(200, None), status=1), "finding", topic="outcome")
        self.assertEqual(outcome["good_event"]["args"]["access"], ["IBV_ACCESS_REMOTE_WRITE"])

    def test_a_steady_change_is_a_lead_in_a_random_program_too(self):
        findings = diff([*suite(1), *connection(4, 1, 100)],
                        [*suite(2), *connection(4, 2, 100, mtu="256"), self.ERROR], status=1)
        self.assertEqual(sides(findings, "argument"), {"path_mtu": ("IBV_MTU_1024", "IBV_MTU_256")})

    def test_a_section_of_one_run(self):
        findings = diff([*suite(1), mark("test_new"), create_qp(9)], suite(2), status=1)
        self.assertEqual([(item["topic"], item["name"], item["good"], item["bad"]) for item in findings],
                         [("section", "test_new", True, False)])


class DiffTest(unittest.TestCase):
    def test_handles_addresses_and_thread_order_do_not_count(self):
        first, second = connection(7, 555, 101), [register("0x7f001000", tid=102)]
        good = [*BEGIN, *connection(2, 111, 102), register("0x55002000", tid=101), churn(3)]
        bad = [*BEGIN, churn(9, threads=2), first[0], *second, *first[1:]]
        self.assertEqual(diff(good, bad, status=0), [])

    def test_a_changed_argument_is_named(self):
        good = [*BEGIN, create_qp(2, 64), create_qp(3, 512)]
        bad = [*BEGIN, create_qp(2, 64), create_qp(3, 513, errno="EINVAL")]
        findings = diff(good, bad, status=1)
        self.assertEqual(sides(findings, "outcome"), {"create_qp": ("success", "EINVAL")})
        self.assertEqual(sides(findings, "argument"), {"cap.max_inline_data": (512, 513)})
        self.assertEqual(sides(diff(bad, good, status=1), "outcome"),
                         {"create_qp": ("EINVAL", "success")})

    def test_the_same_call_on_another_host(self):
        good = [*BEGIN, register("0x1000"), register("0x2000")]
        bad = [host("beta", "fe80::1", kernel={"release": "6.12.0"}), *start(memlock=65536),
               register("0x3000"), register("0x4000", errno="ENOMEM")]
        findings = diff(good, bad, status=1)
        self.assertEqual((findings[0]["good_event"]["seq"], findings[0]["bad_event"]["seq"]), (5, 5))
        self.assertEqual(sides(findings, "argument"), {})
        self.assertEqual(sides(findings, "limit"), {"memlock": ("unlimited", 65536)})
        self.assertEqual(sides(findings, "host")["kernel.release"], ("6.1.0", "6.12.0"))
        self.assertIn("fe80::1", sides(findings, "host")["GID 0 of rxe0 port 1"][1])

    def test_device_limits_alone_are_shown_but_decide_nothing(self):
        good, bad = ([*BEGIN, call("query_device", reply={"max_sge": most})] for most in (32, 4))
        self.assertEqual(sides(diff(good, bad, status=0), "limit"), {"max_sge": ("32", "4")})

    def test_a_failure_of_both_runs_is_passed_over(self):
        shared = [*BEGIN, create_qp(2, 513, errno="EINVAL"), register("0x1000")]
        self.assertEqual(diff(shared, shared, status=0), [])
        findings = diff([*shared, *connection(3, 1, 100)],
                        [*shared, *connection(3, 2, 100, errno="ENETUNREACH")], status=1)
        self.assertEqual(sides(findings, "outcome"), {"modify_qp": ("success", "ENETUNREACH")})

    def test_a_recovered_failure_is_no_parting(self):
        diff([*BEGIN, create_qp(2, 512)],
             [*BEGIN, create_qp(2, 1024, errno="EINVAL"), create_qp(2, 512)], status=0)

    def test_an_error_completion_and_the_argument_before_it(self):
        error = {"kind": "completion", "failed": True, "status": "IBV_WC_REM_INV_REQ_ERR"}
        findings = diff([*BEGIN, *connection(2, 1, 100)],
                        [*BEGIN, *connection(2, 2, 100, mtu="256"), {"event": error}], status=1)
        self.assertEqual(sides(findings, "outcome"), {"completion": (None, error["status"])})
        self.assertEqual(sides(findings, "argument"), {"path_mtu": ("IBV_MTU_1024", "IBV_MTU_256")})

    def test_a_run_that_stops_early(self):
        whole = [*BEGIN, *connection(2, 1, 100)]
        self.assertEqual(sides(diff(whole, whole[:-1], status=1), "calls"),
                         {"modify_qp to RTR": (1, 0)})

    def test_text(self):
        good = recording(*BEGIN, create_qp(2, 512))
        bad = recording(*BEGIN, create_qp(2, 513, errno="EINVAL",
                                          notes={"origin": {"function": "check_caps"}}))
        text = support.verbtrace("diff", good, bad, status=1).stdout
        self.assertRegex(text, r"(?s)outcome: create_qp.*success.*EINVAL.*check_caps.*512 -> 513")
        self.assertEqual(support.verbtrace("diff", bad, bad).stdout, "No difference in outcome.\n")

    def test_trouble(self):
        good = recording(*BEGIN)
        self.assertIn("two recordings", support.verbtrace("diff", good, status=125).stderr)
        self.assertIn("not a verbtrace", support.verbtrace("diff", good, __file__, status=125).stderr)
