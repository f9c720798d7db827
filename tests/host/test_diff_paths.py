"""`verbtrace diff` and `explain --path` on made-up recordings that hold paths in the kernel."""

import re
import unittest

import support
from synthetic import create_qp, host, recording, start


def node(line):
    """From " name=result<": a space for each level, and "<" for the deciding check."""
    indent, name, result, guess, mark = re.fullmatch(r"( *)(\w+)=?([^?<]*)(\??)(<?)", line).groups()
    kind = ("void" if not result else "error" if "-E" in result else "null" if result == "NULL" else
            "constant" if result in ("true", "false") else "pointer" if result == "pointer" else "number")
    keys = {"result": result, "errno": kind == "error" and result[1:], "guessed": bool(guess), "mark": mark and "check"}
    return {"depth": len(indent), "function": name, "returns": kind, **{key: keys[key] for key in keys if keys[key]}}


def traced(outline, inline=0):
    nodes = [node(line) for line in outline.split(",")]
    failure = {"errno": nodes[0]["errno"]} if "errno" in nodes[0] else {}
    return create_qp(2 + inline, inline, notes={"path": {"kernel": "6.1.0", "functions": nodes}}, **failure)


def run(*calls):
    return recording(host(), *start(), *calls)


def partings(good, bad, status=1):
    result = support.verbtrace("diff", "--json", run(traced(good)), run(traced(bad)), status=status)
    return [found["text"] for found in support.select(support.json_lines(result.stdout), "finding", topic="path")]


class Partings(unittest.TestCase):
    def test_numbers_and_guesses_do_not_count(self):
        self.assertEqual(partings("ioctl=0, index=17, junk=0?", "ioctl=0, index=18, junk=-EINVAL?", status=0), [])

    def test_the_deepest_function_whose_error_arrives(self):
        good = "ioctl=0, lookup=0, create=0,  check=0,   valid=true,  init=0, put"
        bad = "ioctl=-EINVAL, lookup=0, create=-EINVAL,  check=-EINVAL<,   valid=false,  warn, put"
        self.assertEqual(partings(good, bad), ["check returns 0 in the good run and -EINVAL in the bad one"])
        text = support.verbtrace("diff", run(traced(good)), run(traced(bad)), status=1).stdout
        self.assertIn("  -     check = 0\n  +     check = -EINVAL  <== the deciding check\n"
                      "  -       valid = true\n  +       valid = false\n", text)

    def test_an_error_that_is_tolerated_is_passed_over(self):
        self.assertRegex(partings("ioctl=0, create=0,  probe=0,  check=0",
                                  "ioctl=-EINVAL, create=-EINVAL,  probe=-EINVAL,  check=-EINVAL<")[0], "^check returns")

    def test_inlining_hides_no_parting(self):
        self.assertRegex(partings("ioctl=0, create=0,  outer=0,   check=0",
                                  "ioctl=-EINVAL, wrapper=-EINVAL,  create=-EINVAL,   check=-EINVAL")[0], "^check returns")

    def test_calls_that_end_alike(self):
        self.assertEqual(partings("ioctl=0, create=0,  get,  put", "ioctl=0, create=0,  get"),
                         ["in create, only the good run enters put"])
        self.assertEqual(partings("ioctl=0, find=pointer", "ioctl=0, find=NULL"),
                         ["find returns pointer in the good run and NULL in the bad one"])

    def test_a_count_is_shown_but_does_not_decide(self):
        self.assertEqual(partings("ioctl=0, put=0, put=1, put=1", "ioctl=0, put=3, put=4", status=0),
                         ["in ioctl, the calls of put number 3 in the good run and 2 in the bad one"])

    def test_a_difference_in_outcome_comes_first(self):
        good = run(traced("ioctl=0, old"), traced("ioctl=0, check=0", inline=1))
        bad = run(traced("ioctl=0, new"), traced("ioctl=-EINVAL, check=-EINVAL", inline=1))
        self.assertRegex(support.verbtrace("diff", good, bad, status=1).stdout, r"(?s): check returns.*: in ioctl, only")

    def test_paths_of_other_requests_are_not_compared(self):
        good, bad = run(traced("ioctl=0, a"), create_qp(3, 1)), run(create_qp(2), traced("ioctl=0, b", inline=1))
        self.assertIn("no call has a path in both", support.verbtrace("diff", good, bad).stdout)


class Saved(unittest.TestCase):
    def test_a_saved_path_needs_no_kernel(self):
        output = support.verbtrace("explain", "--path", run(traced("ioctl=0, create=0,  put"))).stdout
        self.assertRegex(output, r"create_qp on rxe0 succeeded.*\n.*\n.*Linux 6.1.0.*\n"
                                 r" +0.0 us  ioctl = 0\n +0.0 us    create = 0\n +0.0 us      put\n")

    def test_a_malformed_path_is_none(self):
        for outline in (" ioctl=0", "ioctl=0,  deep", "ioctl=0,second", ",".join(" " * n + "f" for n in range(200))):
            with self.subTest(outline[:20]):
                self.assertEqual(partings("ioctl=0, other", outline, status=0), [])
