"""Checks that verbtrace has never seen, in a copy of rxe that has DWARF and no BTF."""

import re
import shutil
import unittest

import support

PLANTED = support.ROOT / "tests/modules/planted_checks.c"
MARK = re.compile(r"/\* (max_[\w= ]+): (.*) \*/$")


def plant(kernel):
    """Builds the changed rxe. Returns the module and the lines of its rxe_qp.c."""
    source = support.temp_dir() / "rxe"
    shutil.copytree(support.kernel_part(kernel, "source") / "drivers/infiniband/sw/rxe", source)
    helpers, checks = PLANTED.read_text().split("/* THE CHECKS */\n")
    before, start, rest = (source / "rxe_qp.c").read_text().partition("int rxe_qp_chk_init(")
    declarations, gap, body = rest.partition("\n\n")
    text = before + helpers + start + declarations + gap + checks + body
    (source / "rxe_qp.c").write_text("#include <linux/module.h>\n" + text)
    # Distributions build without jump tables. With IBT, as in 6.12, a module cannot have any.
    with open(source / "Makefile", "a") as makefile:
        makefile.write("CFLAGS_rxe_qp.o += -fjump-tables\n")
    return support.build_module(kernel, source), (source / "rxe_qp.c").read_text().splitlines()


def scenario(capacities):
    asked = {"max_send_wr": "8", **dict(pair.split("=") for pair in capacities.split())}
    words = " ".join(f"cap.{name}={value}" for name, value in asked.items())
    return f"pd1 = alloc_pd\ncq1 = create_cq cqe=8\nqp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC {words}\n"


class PlantedChecks(unittest.TestCase):
    kernel = "6.1"

    def test_each_line_and_its_values(self):
        module, lines = plant(self.kernel)
        marks = {number: mark for number, line in enumerate(lines, 1) if (mark := MARK.search(line))}
        work = support.temp_dir()
        for number, mark in marks.items():
            (work / f"{number}.scn").write_text(scenario(mark[1]))
        commands = [f"{support.BUILD}/rdmatest {number}.scn" for number in marks]
        result = support.vm(support.program("find_checks"), module.parent, *commands,
                            kernel=self.kernel, flags=["--module", module], cwd=work)
        found = {call["command"]: call for call in support.json_lines(result.stdout)}
        self.assertEqual(len(marks), 7)
        for number, mark in marks.items():
            with self.subTest(mark[1]):
                call = found[f"{number}.scn"]
                self.assertIn("check", call, call)
                self.assertIn(mark[2], call["check"]["text"])
                self.assertTrue(call["check"]["file"].endswith("rxe_qp.c"), call["check"])
                self.assertEqual(call["check"]["line"], number, call["check"])


class PlantedGrants(unittest.TestCase):
    kernel = "6.1"
    EDITS = {
        "rxe_cq.c": ("\tcq->ibcq.cqe = cqe;\n\treturn 0;", "\tcq->ibcq.cqe = cqe / 4;\n\treturn 0;"),
        "rxe_srq.c": ("\tsrq->ibsrq.event_handler",
                      "\tif (init->attr.max_sge > 3)\n\t\tinit->attr.max_sge = 3;\n\tsrq->ibsrq.event_handler"),
        "rxe_qp.c": ("\tinit->cap.max_inline_data\t= qp->sq.max_inline;", "\tinit->cap.max_inline_data\t= 7;"),
    }
    SCENARIO = """
        pd1 = alloc_pd
        cq1 = create_cq cqe=100
        srq1 = create_srq pd=pd1 attr.max_wr=16 attr.max_sge=9
        qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_send_wr=8 cap.max_inline_data=64
        query_qp qp=qp1 attr_mask=CAP
        destroy_qp qp=qp1
        destroy_cq cq=cq1
        """

    def test_the_store_that_lowered_each_size(self):
        source = support.temp_dir() / "rxe"
        shutil.copytree(support.kernel_part(self.kernel, "source") / "drivers/infiniband/sw/rxe", source)
        for name, (old, new) in self.EDITS.items():
            self.assertIn(old, (source / name).read_text())
            (source / name).write_text((source / name).read_text().replace(old, new))
        (source / "grants.scn").write_text(self.SCENARIO)
        result = support.vm("verbtrace", "explain", "--all", "--json", "grants.scn", kernel=self.kernel,
                            flags=["--module", support.build_module(self.kernel, source)], cwd=source)
        found = {finding["verb"]: finding for finding in support.json_lines(result.stdout)
                 if finding["kind"] == "finding"}
        for verb, function, words in [
                ("create_cq", "rxe_cq_from_init", r"ibcq.cqe is set to .*\(31\)"),
                ("create_srq", "rxe_srq_from_init", r"max_sge \(9\) > 3 && init->attr.max_sge is set to 3$"),
                ("query_qp", "rxe_qp_to_init", r"^init->cap.max_inline_data is set to 7$")]:
            with self.subTest(verb):
                self.assertIn("check", found[verb], found[verb])
                self.assertEqual(found[verb]["check"]["function"], function)
                self.assertRegex(found[verb]["check"]["text"], words)
                self.assertIn(f"{function} in rdma_rxe lowered", found[verb]["cause"])
