"""The search for the deciding check, on the code that gcc and clang make of many shapes."""

import platform
import re
import unittest
from pathlib import Path

import support

SOURCE = support.ROOT / "tests/checks/shapes.c"
STEP_SHAPES = Path(support.VERBTRACE).parent / "tests/step_shapes"
LIKE_A_KERNEL = ["-fno-pic", "-mno-red-zone", "-mno-sse", "-fno-stack-protector", "-fcf-protection=none",
                 "-fno-asynchronous-unwind-tables"]
COMPILERS = {
    "gcc": ["gcc", "-O2", "-g"],
    "gcc without jump tables": ["gcc", "-O2", "-gdwarf-4", "-fno-jump-tables", "-fno-omit-frame-pointer"],
    "gcc for size": ["gcc", "-Os", "-g"],
}


def expected_checks():
    """By case, the line and the words of its check."""
    lines = SOURCE.read_text().splitlines()
    marks = ((number, re.search(r"/\* (\w+): (.*) \*/$", line)) for number, line in enumerate(lines, 1))
    return {mark[1]: (number, mark[2]) for number, mark in marks if mark}


def find_checks(compiler):
    """By case, the notes on it."""
    work = support.temp_dir()
    support.run(*compiler, *LIKE_A_KERNEL, "-c", SOURCE, "-o", work / "plain.o")
    support.run("ld", "-r", "--build-id", work / "plain.o", "-o", work / "shapes.ko")
    support.run("ld", "-N", "-e", "0", "-Ttext=0x53100000", work / "plain.o", "-o", work / "linked")
    support.run("objcopy", "-O", "binary", work / "linked", work / "binary")
    symbols = (line.split() for line in support.run("nm", work / "linked").stdout.splitlines())
    (work / "map").write_text("".join(f"{address} {name}\n" for address, _, name in symbols))
    output = support.run(STEP_SHAPES, work / "shapes.ko", work / "binary", work / "map").stdout
    return {notes["case"].removeprefix("case_"): notes for notes in support.json_lines(output)}


def numbers(check):
    return sorted(value["value"] for value in check["values"])


@unittest.skipUnless(platform.machine() == "x86_64", "only x86-64 code is understood")
class Shapes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.expected = expected_checks()
        cls.found = {name: find_checks(command) for name, command in COMPILERS.items()}

    def test_line_and_words(self):
        for compiler, found in self.found.items():
            for case, (line, text) in self.expected.items():
                with self.subTest(compiler=compiler, case=case):
                    self.assertIn("check", found[case], found[case])
                    self.assertIn(text, found[case]["check"]["text"])
                    self.assertEqual(found[case]["check"]["line"], line)

    def test_without_debug_info_the_place_and_the_numbers_are_the_same(self):
        for case, notes in find_checks(["gcc", "-O2"]).items():
            if case not in self.expected:
                continue
            with self.subTest(case=case):
                plain, full = notes["check"], self.found["gcc"][case]["check"]
                self.assertNotIn("line", plain)
                self.assertEqual((plain["symbol"], plain["offset"]), (full["symbol"], full["offset"]))
                self.assertNotIn("req", plain["text"])
        self.assertEqual(numbers(self.found["gcc"]["merged_exits"]["check"]), [512, 513])

    def test_no_check_when_the_evidence_does_not_settle_it(self):
        notes = self.found["gcc"]["stored_error"]
        self.assertNotIn("check", notes)
        self.assertIn("neither made nor tested", notes["check_unknown"])

    def test_kernel_addresses_are_withheld(self):
        self.assertEqual(numbers(self.found["gcc"]["kernel_address"]["check"]), [16])

    def test_inlined_frames_and_source(self):
        check = self.found["gcc"]["inline_helper"]["check"]
        self.assertEqual(check["function"], "check_length")
        self.assertEqual([frame["function"] for frame in check["inlined"]], ["check_length", "inline_helper"])
        quoted = {line["line"]: line["text"] for line in check["source"]}
        self.assertIn("if (r->length > 4096)", quoted[check["line"]])

    def test_a_predicate_names_its_caller(self):
        check = self.found["gcc"]["predicate"]["check"]
        self.assertEqual((check["function"], check["bits"]), ("is_complete", 0x400))
        self.assertEqual([caller["text"] for caller in check["callers"]],
                         ["is_complete(req->access, dev->required) returned false"])
