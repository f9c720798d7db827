"""The search for the deciding check, on the code that gcc and clang make of many shapes."""

import ctypes.util
import lzma
import platform
import re
import unittest
from pathlib import Path
from typing import NamedTuple

import support

SOURCE = support.ROOT / "tests/checks/shapes.c"
STATUSES = support.ROOT / "tests/checks/statuses.c"
LIKE_A_KERNEL = ["-fno-pic", "-fno-stack-protector", "-fno-asynchronous-unwind-tables"]
KERNEL_FLAGS = {
    "x86_64": ["-mno-red-zone", "-mno-sse", "-fcf-protection=none"],
    "aarch64": ["-mgeneral-regs-only", "-mbranch-protection=pac-ret+bti", "-fpatchable-function-entry=2"],
}
COMPILERS = {
    "gcc": ["gcc", "-O2", "-g"],
    "gcc without jump tables": ["gcc", "-O2", "-gdwarf-4", "-fno-jump-tables", "-fno-omit-frame-pointer"],
    "gcc for size": ["gcc", "-Os", "-g"],
}


class Target(NamedTuple):
    machine: str
    tools: str  # what the names of its compiler and binutils start with
    step_shapes: list  # the command


HOST = Target(platform.machine(), "", [Path(support.VERBTRACE).parent / "tests/step_shapes"])


def expected_checks(source=SOURCE):
    """By case, the line and the words of its check."""
    lines = source.read_text().splitlines()
    marks = ((number, re.search(r"/\* (\w+): (.*) \*/$", line)) for number, line in enumerate(lines, 1))
    return {mark[1]: (number, mark[2]) for number, mark in marks if mark}


def build(compiler, source=SOURCE, target=HOST):
    """A directory with the shapes as a module, and linked so that they can run."""
    work, tools = support.temp_dir(), target.tools
    support.run(tools + compiler[0], *compiler[1:], *LIKE_A_KERNEL, *KERNEL_FLAGS[target.machine], "-c", source,
                "-o", work / "plain.o")
    support.run(tools + "ld", "-r", "--build-id", work / "plain.o", "-o", work / "shapes.ko")
    support.run(tools + "ld", "-N", "-e", "0", "-Ttext=0x53100000", work / "plain.o", "-o", work / "linked")
    support.run(tools + "objcopy", "-R", ".note*", "-O", "binary", work / "linked", work / "binary")
    symbols = (line.split() for line in support.run(tools + "nm", work / "linked").stdout.splitlines())
    (work / "map").write_text("".join(f"{address} {name}\n" for address, _, name in symbols))
    return work


def examine(work, *debug_dir, target=HOST, **env):
    """By case, the notes on it."""
    result = support.run(*target.step_shapes, work / "shapes.ko", work / "binary", work / "map", *debug_dir,
                         env={"DEBUGINFOD_URLS": "", **env})
    return {notes["case"].removeprefix("case_"): notes for notes in support.json_lines(result.stdout)}


def find_checks(compiler, target, source=SOURCE):
    return examine(build(compiler, source, target), target=target)


def numbers(check):
    return sorted(value["value"] for value in check["values"])


class Shapes(unittest.TestCase):
    target = HOST

    @classmethod
    def setUpClass(cls):
        cls.expected = expected_checks()
        cls.found = {name: find_checks(command, cls.target) for name, command in COMPILERS.items()}

    def test_line_and_words(self):
        for compiler, found in self.found.items():
            for case, (line, text) in self.expected.items():
                with self.subTest(compiler=compiler, case=case):
                    self.assertIn("check", found[case], found[case])
                    self.assertIn(text, found[case]["check"]["text"])
                    self.assertEqual(found[case]["check"]["line"], line)

    def test_without_debug_info_the_place_and_the_numbers_are_the_same(self):
        for case, notes in find_checks(["gcc", "-O2"], self.target).items():
            if case not in self.expected:
                continue
            with self.subTest(case=case):
                plain, full = notes["check"], self.found["gcc"][case]["check"]
                self.assertNotIn("line", plain)
                self.assertEqual((plain["symbol"], plain["offset"]), (full["symbol"], full["offset"]))
                self.assertNotRegex(plain["text"], "req|<[a-z]")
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


class Statuses(unittest.TestCase):
    target = HOST

    @classmethod
    def setUpClass(cls):
        cls.found = {name: find_checks(command, cls.target, STATUSES) for name, command in COMPILERS.items()}

    def test_line_and_words(self):
        for compiler, found in self.found.items():
            for case, (line, text) in expected_checks(STATUSES).items():
                with self.subTest(compiler=compiler, case=case):
                    notes = found[f"status_{case}"]
                    self.assertIn("check", notes, notes)
                    self.assertEqual((notes["check"]["text"], notes["check"]["line"]), (text, line))

    def test_the_setter_is_the_function_that_stores_and_may_serve_several_lines(self):
        found = self.found["gcc"]
        self.assertEqual(found["status_result"]["setter"]["function"], "from_result")
        self.assertEqual(found["status_neighbour"]["setter"], {"function": "with_neighbour", "shared": False})
        for case in ("merged_first", "merged_second"):
            self.assertEqual(found[f"status_{case}"]["setter"], {"function": "request", "shared": True})

    def test_no_answer_is_made_up(self):
        for found in self.found.values():
            self.assertNotIn("setter", found["status_copy"])
            self.assertIn("set elsewhere", found["status_copy"]["check_unknown"])
            self.assertIn("several", found["status_twice"]["check_unknown"])


class DebugInfoSearch(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = build(COMPILERS["gcc"])
        module = cls.work / "shapes.ko"
        cls.debug = support.temp_dir() / "kept"
        cls.build_id = re.search(r"Build ID: (\w+)", support.run("readelf", "-n", module).stdout)[1]
        support.run("objcopy", "--only-keep-debug", module, cls.debug)
        support.run("strip", "--strip-debug", module)

    def place(self, relative, content=None):
        root = support.temp_dir()
        (root / relative).parent.mkdir(parents=True, exist_ok=True)
        (root / relative).write_bytes(content or self.debug.read_bytes())
        return root

    def line(self, *debug_dir, **env):
        return examine(self.work, *debug_dir, **env)["range"]["check"].get("line")

    def test_layouts_of_a_debug_directory(self):
        compressed = lzma.compress(self.debug.read_bytes())
        support.run("zstd", "-qf", self.debug)
        for relative, content in [("usr/lib/debug/lib/modules/9.9/kernel/drivers/infiniband/hw/x/shapes.ko.debug", None),
                                  (f".build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug", None),
                                  ("somewhere/else/shapes.ko.xz", compressed),
                                  ("shapes.ko.zst", self.debug.with_suffix(".zst").read_bytes())]:
            with self.subTest(relative):
                self.assertEqual(self.line(self.place(relative, content)), expected_checks()["range"][0])

    def test_another_build_or_a_damaged_file_is_not_used(self):
        other = (build(COMPILERS["gcc for size"]) / "shapes.ko").read_bytes()
        for content in (other, self.debug.read_bytes()[:3000], b"text"):
            self.assertIsNone(self.line(self.place("shapes.ko", content)))

    @unittest.skipUnless(ctypes.util.find_library("debuginfod"), "libdebuginfod is not installed")
    def test_debuginfod_only_when_configured(self):
        server = self.place(f"buildid/{self.build_id}/debuginfo")
        cache = str(support.temp_dir())
        self.assertIsNone(self.line(DEBUGINFOD_CACHE_PATH=cache))
        self.assertEqual(self.line(DEBUGINFOD_CACHE_PATH=cache, DEBUGINFOD_URLS=server.as_uri()),
                         expected_checks()["range"][0])
