"""The right origins of the failing calls of tests/cases/cases.c, and a check of a recording."""

from __future__ import annotations

import hashlib
import json
import os
import time
import unittest
from pathlib import Path

import support

TRACEFS = Path("/sys/kernel/tracing")
CACHE = Path("/var/cache/verbtrace/origins.json")
SHORT_RUN = CACHE.with_name("short-run.json")

# Both kernels' compilers inlined rdma_check_ah_attr. ib_modify_qp_is_ok returns a bool, so the
# error is its caller's, which changed between the two.
AH_CHECK = "rdma_fill_sgid_attr"
MASK_CHECK = "rxe_qp_chk_attr" if support.KERNEL == "6.1" else "rxe_qp_from_attr"
# Linux 7 has no rxe_cq_chk_attr, and pins memory in ib_core.
IS_7 = int(support.KERNEL.split(".")[0]) >= 7
CQ_CHECK = "rxe_create_cq" if IS_7 else "rxe_cq_chk_attr"
PINNING = ("__ib_umem_get_va", "ib_core") if IS_7 else ("ib_umem_get", "ib_uverbs")

# Case, verb, errno, and the origin with its module.
CASES = [
    ("qp-send-sge", "create_qp", "EINVAL", "rxe_qp_chk_cap", "rdma_rxe"),
    ("qp-inline", "create_qp", "EINVAL", "rxe_qp_chk_cap", "rdma_rxe"),
    ("qp-raw-unprivileged", "create_qp", "EPERM", "ib_uverbs_handler_UVERBS_METHOD_QP_CREATE",
     "ib_uverbs"),
    ("cq-depth", "create_cq", "EINVAL", CQ_CHECK, "rdma_rxe"),
    ("mw-type", "alloc_mw", "EINVAL", "ib_uverbs_alloc_mw", "ib_uverbs"),
    ("rtr-no-grh", "modify_qp", "EINVAL", AH_CHECK, "ib_core"),
    ("rtr-mask", "modify_qp", "EINVAL", MASK_CHECK, "rdma_rxe"),
    ("rtr-gid0", "modify_qp", "ENETUNREACH", "addr6_resolve", "ib_core"),
    ("rtr-silent-peer", "modify_qp", "ETIMEDOUT", "rdma_addr_find_l2_eth_by_grh", "ib_core"),
    ("mr-memlock-small", "reg_mr", "ENOMEM", *PINNING),
    ("mr-memlock-zero", "reg_mr", "EPERM", *PINNING),
    ("mr-read-only", "reg_mr", "EFAULT", *PINNING),
    ("cm-port-taken", "rdma_bind_addr", "EADDRINUSE", "cma_check_port", "rdma_cm"),
]


def record_cases(*flags: str, first: str = "true") -> support.Recording:
    """Runs the command `first` and then every case, each in its own process, in one recording."""
    Path("/proc/sys/net/ipv6/conf/d0/disable_ipv6").write_text("1")
    return support.record("sh", "-c", first + '; for name; do "$0" "$name"; done; true',
                          support.program("cases"), *[case[0] for case in CASES], flags=flags)


def check_cases(test: unittest.TestCase, recording: support.Recording, how: str) -> None:
    test.maxDiff = None
    found = [(call["verb"], call["errno"], *[(call.get("origin") or {}).get(key)
                                             for key in ("function", "module", "how")])
             for call in recording.failures]
    test.assertEqual(found, [(*case[1:], how) for case in CASES], recording.result.stderr)
    for call in recording.failures:
        test.assertEqual(call["stack"][0], call["origin"]["function"])
        test.assertIn(call["stack"][-1], ("ib_uverbs_ioctl", "ucma_write"))
    stack = recording.failures[1]["stack"]
    test.assertEqual(stack[:3], ["rxe_qp_chk_cap", "rxe_qp_chk_init", "rxe_create_qp"])
    test.assertIn("ib_create_qp_user", stack)
    # It ends in a tail call, so it has left the kernel's stack by then.
    test.assertIn("ib_modify_qp_with_udata", recording.failures[6]["stack"])


def make_common(*modules: str) -> None:
    """Makes later recordings start with every exit and hook of `modules` armed, and with no others."""
    if not CACHE.exists():
        support.verbtrace("record", "-o", support.temp_dir() / "first.data", "--", "true")
    cache = json.loads(CACHE.read_text())
    for analysis in cache.values():
        for module, functions in analysis.items():
            for function in functions:
                function[3] = module in modules
    CACHE.write_text(json.dumps(cache))


def key_of_command(*command: str) -> str:
    return hashlib.sha256("\n".join(command).encode()).hexdigest()


def leftovers() -> list[str]:
    """Tracing instances, kprobe events, and the functions of ib_core that are still hooked."""
    hooked = (TRACEFS / "enabled_functions").read_text().splitlines()
    return [*os.listdir(TRACEFS / "instances"),
            *(TRACEFS / "kprobe_events").read_text().splitlines(),
            *[line for line in hooked if "[ib_core]" in line]]


def check_all_removed(test: unittest.TestCase) -> None:
    """Waits for the detached process that removes probes."""
    deadline = time.monotonic() + 120
    while leftovers() and time.monotonic() < deadline:
        time.sleep(0.2)
    test.assertEqual(leftovers(), [])
