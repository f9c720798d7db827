"""An imitation of NVIDIA's OFED: the RDMA core and rxe, built out of tree, without BTF, from changed headers."""

import shutil
import unittest

import support
from support import select

KERNEL = "6.1"
# Members of its own, which move the device's name, every operation, and a QP's number.
CHANGES = {
    "	int (*post_send)(": "	void *vendor_operations[5];\n	int (*post_send)(",
    "	struct ib_qp           *real_qp;": "	u64 vendor_state[3];\n	struct ib_qp           *real_qp;",
}
MODULES = ["core/ib_core", "core/ib_cm", "core/iw_cm", "core/rdma_cm", "core/ib_uverbs", "core/rdma_ucm",
           "sw/rxe/rdma_rxe"]
RULES = ["create_cq:error=EDQUOT:if=cqe==32768:device=rxe0", "query_port:event=PORT_ERR:when=2",
         "modify_qp:qp=error:event=QP_FATAL:if=qp_state==RTS:when=1"]


def install_ofed(root, headers, release):
    """Lays it out as NVIDIA's packages do under /usr/src/ofa_kernel, and builds it."""
    ofed = root / "x86_64" / release
    shutil.copytree(next(headers.glob("usr/src/*-common/include/rdma")), ofed / "include/rdma")
    for part in ("core", "sw/rxe"):
        shutil.copytree(support.kernel_part(KERNEL, "source") / "drivers/infiniband" / part, ofed / part)
    verbs = ofed / "include/rdma/ib_verbs.h"
    text = verbs.read_text()
    for old, new in CHANGES.items():
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    verbs.write_text(f"#ifndef OFED_COMPAT\n#error compat-2.6.h must come first\n#endif\n{text}")
    (ofed / "include/linux").mkdir()
    (ofed / "include/linux/compat-2.6.h").write_text("#define OFED_COMPAT\n")
    # The tracepoints' header looks for itself by its path in the kernel's tree.
    trace = ofed / "core/cm_trace.h"
    trace.write_text(trace.read_text().replace("../../drivers/infiniband/core", "../core"))
    (ofed / "Kbuild").write_text("obj-m := core/ sw/rxe/\n")
    support.run("make", "-s", "-j2", "-C", headers / "build", f"M={ofed}", "CONFIG_INFINIBAND_USER_MAD=",
                f"NOSTDINC_FLAGS=-nostdinc -I{ofed}/include -include {ofed}/include/linux/compat-2.6.h",
                "KCFLAGS=-g0", "modules", timeout=None, env={"MAKEFLAGS": ""})
    return [ofed / f"{name}.ko" for name in MODULES]


def build(work):
    """Returns OFED's modules, and leaves a verbtrace.ko for them in work."""
    headers = support.kernel_part(KERNEL, "headers")
    modules = install_ofed(work / "ofa_kernel", headers, support.kernel_part(KERNEL, "release").name)
    support.run("make", "-s", "-C", support.ROOT, "module", f"KDIR={headers}/build", f"BUILD={work}/build",
                f"OFED_ROOT={work}/ofa_kernel", "WERROR=-Werror", timeout=None, env={"MAKEFLAGS": ""})
    return [*modules, next(work.glob("build/**/verbtrace.ko"))]


class Ofed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        work = support.temp_dir()
        cls.record(build(work), support.temp_dir())

    @classmethod
    def record(cls, modules, shared):
        script = (f"{support.program('faulted')} rxe0 port watch-port watch-qp; "
                  f"{support.program('async_failures')} cq-overflow; "
                  f"for name in cq-depth qp-inline cm-silent-peer; do {support.program('cases')} $name; done")
        result = support.vm("verbtrace", "inject", "--backend=module", *(f"--rule={rule}" for rule in RULES),
                            "--", "sh", "-c", script, kernel=KERNEL, cwd=shared, status=1,
                            flags=[word for module in modules for word in ("--module", module)])
        cls.recording = support.Recording(shared / "verbtrace.data", result)

    def test_the_module_fails_the_right_operation(self):
        call = self.recording.failures[0]
        self.assertEqual((call["verb"], call["errno"], call["backend"]), ("create_cq", "EDQUOT", "module"))

    def test_origins(self):
        self.assertEqual(self.recording.failures[1]["origin"]["function"], "rxe_qp_chk_cap")

    def test_async_events(self):
        self.assertIn("own: port error", self.recording.result.stdout)
        events = select(self.recording.events, "async_event", device="rxe0")
        self.assertEqual({event["event"] for event in events},
                         {"IBV_EVENT_PORT_ERR", "IBV_EVENT_QP_FATAL", "IBV_EVENT_CQ_ERR"})
        overflow = select(events, "async_event", event="IBV_EVENT_CQ_ERR")[0]
        made = select(self.recording.calls, verb="create_cq", comm="cq-overflow")[-1]
        self.assertEqual(overflow["object"], made["object"])

    def test_the_kernels_cm_events(self):
        self.assertTrue(select(self.recording.events, "cm_trace", event="RDMA_CM_EVENT_ADDR_ERROR"))
