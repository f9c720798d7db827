"""Faults on a device that takes no kernel verbs: an rxe that is changed to behave as efa does."""

import re
import shutil
import unittest

import support

RULES = ["modify_qp:qp=error:if=qp_state==RTS", "query_port:event=PORT_ERR", "alloc_pd:error=EIO:when=2"]


def build_rxe(kernel):
    """It lacks an operation that kernel users need, and reads udata without a check."""
    source = support.temp_dir() / "rxe"
    shutil.copytree(support.kernel_part(kernel, "source") / "drivers/infiniband/sw/rxe", source)
    text = (source / "rxe_verbs.c").read_text()
    for pattern, substitute in [
            (r"\.get_dma_mr = rxe_get_dma_mr", ".get_dma_mr = 0 ? rxe_get_dma_mr : NULL"),
            (r"(\terr = rxe_qp_chk_attr\()", r"\tif (udata->inlen)\n\t\treturn -EINVAL;\n\1")]:
        text, count = re.subn(pattern, substitute, text)
        assert count == 1, pattern
    (source / "rxe_verbs.c").write_text(text)
    return support.build_module(kernel, source)


class UserOnlyDevice(unittest.TestCase):
    def test_its_qps_are_left_alone_and_other_faults_work(self):
        result = support.vm("verbtrace", "inject", "--origin=off", *(f"--rule={rule}" for rule in RULES),
                            "--", support.program("faulted"), "rxe0", "rts", "port", "pd",
                            flags=["--module", build_rxe("6.12")], cwd=support.temp_dir())
        self.assertEqual(result.stdout.splitlines()[:2], ["rtr ok", "rts ok"])
        self.assertRegex(result.stderr, f"'{RULES[0]}' never fired: .*takes no kernel verbs")
        for rule in RULES[1:]:
            self.assertIn(f"'{rule}' fired", result.stderr)
