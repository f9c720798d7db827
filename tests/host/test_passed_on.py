"""Recordings and scenarios as people pass them on: piped, packed, quoted, or mangled on the way."""

import bz2
import gzip
import io
import lzma
import re
import shlex
import tarfile
import unittest
import zipfile

import support

RECORDING = support.ROOT / "tests/samples/version1.data"
DATA = RECORDING.read_bytes()
SCENARIO = b"""\
version 1
pd1 = alloc_pd
cq1 = create_cq cqe=32
qp1 = create_qp pd=pd1 send_cq=cq1 recv_cq=cq1 qp_type=RC cap.max_inline_data=513 => EINVAL
"""
READERS = (["report"], ["extract"], ["extract", "--call", "8"], ["replay"], ["explain"],
           ["diff", RECORDING])


def saved(data):
    path = support.temp_dir() / "passed"
    path.write_bytes(data)
    return path


def output(*arguments, **options):
    return support.verbtrace(*arguments, text=False, **options).stdout


def shell(command, **options):
    return support.run("bash", "-c", command, env={"V": support.VERBTRACE, "R": str(RECORDING)},
                       **options)


class WorksTest(unittest.TestCase):
    def test_every_reader_takes_a_pipe_and_gzip(self):
        halves = gzip.compress(DATA[:999]) + gzip.compress(DATA[999:]) + bytes(100)
        packed = saved(gzip.compress(DATA))
        for command in (["report", "--failed"], ["report", "--markdown"], ["extract", "--c"],
                        ["diff", RECORDING]):
            with self.subTest(command=command):
                clean = output(*command, RECORDING)
                for name, data in (("-", DATA), ("/dev/fd/0", halves), (packed, b"")):
                    shown = b"/dev/stdin" if name == "-" else str(name).encode()
                    self.assertEqual(output(*command, name, input=data),
                                     clean.replace(bytes(RECORDING), shown))

    def test_two_pipes_at_once(self):
        self.assertEqual(shell('$V diff <(gzip <$R) <(cat $R)').stdout, shell("$V diff $R $R").stdout)

    def test_a_cut_gzip_file_gives_what_it_holds(self):
        result = support.verbtrace("report", "--json", saved(gzip.compress(DATA)[:-300]))
        self.assertIn("cut short", result.stderr)
        self.assertEqual(support.select(support.json_lines(result.stdout))[:8],
                         support.select(support.report(RECORDING))[:8])

    def test_a_scenario_comes_through_a_pipe_or_gzipped(self):
        for data in (SCENARIO, gzip.compress(SCENARIO)):
            self.assertEqual(output("extract", "-", input=data), SCENARIO)
            self.assertEqual(output("extract", saved(data)), SCENARIO)
            self.assertEqual(
                support.run(support.RDMATEST, "--print", "-", input=data, text=False).stdout, SCENARIO)

    def test_our_own_report_is_its_scenario(self):
        report, scenario = output("report", "--markdown", RECORDING), output("extract", RECORDING)
        mail = b"On Monday, you wrote:\n" + re.sub(b"(?m)^", b"> ", report) + b"\n\nIt fails here too.\n"
        for text in (report, mail):
            self.assertEqual(output("extract", "-", input=text), scenario)

    def test_standard_input_is_not_overwritten(self):
        path = saved(DATA)
        with path.open("rb") as stdin:
            support.verbtrace("extract", "-o", path, "-", stdin=stdin, status=125)
        self.assertEqual(path.read_bytes(), DATA)

    def test_a_suggested_rule_is_one_word(self):
        rule = "create_cq:error=EIO:if=cqe>16"
        program = output("extract", "--c", "-", input=f"fault {rule}\n".encode() + b"alloc_pd\n")
        command = re.search("verbtrace inject .* --", program.decode())[0]
        self.assertEqual(list(shlex.shlex(command, posix=True, punctuation_chars=True))[3], rule)


class NamedTest(unittest.TestCase):
    def assert_named(self, data, words, commands=READERS):
        path = saved(data)
        for command in commands:
            with self.subTest(command=command, words=words):
                self.assertIn(words, support.verbtrace(*command, path, status=125).stderr)

    def test_archives(self):
        tar, zipped = io.BytesIO(), io.BytesIO()
        with tarfile.open(fileobj=tar, mode="w") as archive:
            archive.add(RECORDING, "verbtrace.data")
        with zipfile.ZipFile(zipped, "w") as archive:
            archive.writestr("verbtrace.data", DATA)
        self.assert_named(lzma.compress(DATA), "compressed with xz")
        for data, words in ((bz2.compress(DATA), "bzip2"), (b"\x28\xb5\x2f\xfd" + DATA, "zstd"),
                            (zipped.getvalue(), "zip archive"), (tar.getvalue(), "tar archive"),
                            (gzip.compress(tar.getvalue()), "tar archive"),
                            (gzip.compress(gzip.compress(DATA)), "gzip twice")):
            self.assert_named(data, words, READERS[:2])

    def test_a_recording_that_was_taken_for_text(self):
        self.assert_named(DATA.replace(b"\r\n", b"\n"), "line-end conversion")
        for data in (DATA.replace(b"\n", b"\r\n"), re.sub(b"\r?\n", b"\r\n", DATA),
                     DATA.replace(b"\r", b"\n")):
            self.assert_named(data, "line-end conversion", READERS[:2])
        self.assert_named(DATA.decode("latin-1").encode(), "text encoding", READERS[:2])

    def test_broken_gzip(self):
        self.assert_named(gzip.compress(DATA)[:-8] + bytes(8), "damaged gzip file", READERS[:2])
        self.assert_named(gzip.compress(SCENARIO)[:-20], "cut short", [["extract"]])

    def test_a_bomb(self):
        zeros = gzip.compress(bytes(1 << 24)) * 4000
        self.assert_named(gzip.compress(DATA) + zeros, "100 times its size", [["report"]])
        self.assert_named(gzip.compress(SCENARIO) + zeros, "limit", [["extract"]])

    def test_an_endless_pipe(self):
        self.assertIn("not a verbtrace recording", shell("yes | $V report -", status=125).stderr)
        self.assertIn("64 MiB", shell("yes alloc_pd | $V extract -", status=125).stderr)
