"""rdmatest and replay on a real kernel: outcomes, exit statuses, and what a scenario may not do."""

from __future__ import annotations

import unittest
from pathlib import Path
from typing import Any

import support

EXAMPLE = """\
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_inline_data=513 => EINVAL
"""
UD_QP = """\
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=UD cap.max_send_wr=1 cap.max_inline_data=64
ah1 = create_ah pd=pd1 is_global=1 port_num=1 grh.dgid=%s grh.sgid_index=gid(ipv4) grh.hop_limit=1
"""
NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}


def saved(text: str) -> Path:
    directory = support.temp_dir()
    directory.chmod(0o755)
    path = directory / "x.scn"
    path.write_text(text)
    return path


def rdmatest(*arguments: Any, **options: Any) -> support.Result:
    return support.run(support.RDMATEST, *arguments, **options)


class Rdmatest(unittest.TestCase):
    def test_natural_scenarios_give_their_outcomes(self) -> None:
        rdmatest("rc-exchange", "cm-connect", "alloc-mw-wrong-type", "qedr-create-qp-einval",
                 "qedr-query-gid-einval", "hfi1-multicast-error", "bond-retry-exceeded",
                 support.ROOT / "tests/samples/version-1.scn", saved(EXAMPLE))

    def test_mlx5s_unanswered_send_succeeds_where_packets_arrive(self) -> None:
        self.assertRegex(rdmatest("mlx5-retry-exceeded", status=1).stdout, r"it gave: (ok|SUCCESS)")

    def test_a_need_is_named_until_it_is_met(self) -> None:
        self.assertIn("d0 has a route", rdmatest("modify-qp-no-route", status=125).stderr)
        switch = Path("/proc/sys/net/ipv6/conf/d0/disable_ipv6")
        self.addCleanup(switch.write_text, "0")
        switch.write_text("1")
        rdmatest("modify-qp-no-route", "bond-rtr-enetunreach")

    def test_faults_are_passed_over(self) -> None:
        result = rdmatest("mlx4-alloc-mw-eperm", status=1)
        self.assertIn("passing over the fault", result.stderr)
        self.assertIn("it gave: ok", result.stdout)


class Limits(unittest.TestCase):
    def refused(self, text: str, reason: str) -> None:
        self.assertIn(reason, rdmatest(saved(text), status=125).stderr)

    def test_it_sends_to_no_other_host(self) -> None:
        self.refused(UD_QP % "239.1.2.3" + "post_send qp=qp1 opcode=SEND wr.ud.ah=ah1",
                     "--allow-remote")

    def test_it_touches_only_its_own_memory(self) -> None:
        self.refused("pd1 = alloc_pd\nm = memory size=1\nreg_mr pd=pd1 addr=m+1G length=8",
                     "only register its own memory")
        self.refused(UD_QP % "gid(ipv4)" + "post_send qp=qp1 opcode=SEND wr.ud.ah=ah1 "
                     "send_flags=INLINE sg_list.addr=0x400000 sg_list.length=8", "inline data")
        rdmatest(saved("pd1 = alloc_pd\nm = memory size=1\nreg_mr pd=pd1 addr=m length=1M => EFAULT"))

    def test_it_cannot_pin_the_whole_host(self) -> None:
        self.refused("pd1 = alloc_pd\nm = memory size=900G\nreg_mr pd=pd1 addr=m length=900G",
                     "half of this host's RAM")

    def test_its_queues_count_too(self) -> None:
        start = "pd1 = alloc_pd\ncq1 = create_cq cqe=32\n"
        qp = "create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_send_sge=32 cap.max_send_wr="
        self.refused(start + f"{qp}60000\n" * 300, "regions and queues would take")
        rdmatest(saved(start + f"{qp}1000000000 => EINVAL\n" + "".join(
            f"qp{n} = {qp}60000\ndestroy_qp qp=qp{n}\n" for n in range(20))))

    def test_it_may_come_on_standard_input(self) -> None:
        result = support.verbtrace("replay", "--no-origin", "-", input=EXAMPLE)
        self.assertIn("1 of 1 failures recurred", result.stdout)

    def test_a_missing_object_does_not_crash_it(self) -> None:
        result = rdmatest(saved("id1 = rdma_create_id ps=TCP\nrdma_resolve_route id=id1"), status=1)
        self.assertIn("bound to no device", result.stdout)

    def test_it_gains_no_privilege(self) -> None:
        rdmatest(saved("user 0\ncapabilities NET_RAW\n" + EXAMPLE.replace(
            "RC cap.max_inline_data=513 => EINVAL", "RAW_PACKET => EPERM")), **NOBODY)


class Replay(unittest.TestCase):
    def test_bisect_follows_git_without_root(self) -> None:
        for text, status in ((EXAMPLE, 1), (EXAMPLE.replace("513", "512"), 0),
                             (EXAMPLE.replace("EINVAL", "ENOMEM"), 125),
                             (EXAMPLE.replace("cqe=32", "cqe=0"), 125)):
            support.verbtrace("replay", "--bisect", saved(text), status=status, **NOBODY)

    def test_it_repeats_and_compares_without_root(self) -> None:
        result = support.verbtrace("replay", "--repeat", 3, saved(EXAMPLE), **NOBODY)
        self.assertIn("3 of 3 runs", result.stdout)
        self.assertIn("origin of the failure is not known", result.stderr)
        support.verbtrace("replay", saved(EXAMPLE.replace("513", "512")), status=1)

    def test_it_shows_the_origin(self) -> None:
        self.assertIn("rxe_qp_chk_cap", support.verbtrace("replay", saved(EXAMPLE)).stdout)

    def test_an_injected_run_is_extracted_with_its_faults(self) -> None:
        path = support.temp_dir() / "injected.data"
        support.verbtrace("replay", "-o", path, "--no-origin", "hfi1-route-error")
        text = support.verbtrace("extract", path).stdout
        self.assertIn("\nfault rdma_resolve_route:event=ROUTE_ERROR", text)
        combined = text + "".join(
            (support.ROOT / "scenarios" / name).read_text().partition("version 1\n")[2]
            .replace("pd1", pd) for name, pd in (("mlx4-alloc-mw-eperm.scn", "pd8"),
                                                 ("hfi1-inline-shortfall.scn", "pd9")))
        support.verbtrace("replay", "--allow-faults", saved(combined))
