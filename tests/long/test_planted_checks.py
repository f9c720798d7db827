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
