"""Recordings that are cut, damaged, over the limits, or full of hostile text."""

import json
import re
import resource
import struct
import unittest
import zlib

import support
from synthetic import churn, create_qp, host, long_run, recording, start

FILE_HEADER = b"\x89VERBS\r\n" + struct.pack("<II", 1, 0x01020304)
SYNC = b"\xf5VTC\x9d\x1e\xb7\x62"
RECORDS, NOTES, END = 1, 2, 3
HOST, EVENT, LATE_NOTES = 1, 5, 64
MIB = 1 << 20


# These write the format as docs/internals/format.md describes it, with no code of the product's.
def chunk(kind, entries=b"", expanded=0, pad_to=0, stored=None):
    stored = (zlib.compress(entries) if stored is None else stored).ljust(pad_to, b"\0")
    header = SYNC + struct.pack("<IIQIIIII", kind, 0, 0, len(stored), len(entries), expanded, 0,
                                zlib.crc32(stored))
    return header + struct.pack("<I", zlib.crc32(header)) + stored


def number(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7f | 0x80]) + number(value >> 7)


def entries(kind, text, repeats=0):
    """An entry with seq 1 that holds `text`, its repeats, and the size that they expand to."""
    words = (len(text) + 7) // 8
    data = b"".join(map(number, (0, kind, words, 2, 0, 0, len(text), 0))) + text + b"\0"
    data += b"\0\2\0\0\0" * repeats
    return data, len(data) + words * 8 * (1 + repeats)


def saved(data):
    path = support.temp_dir() / "stranger.data"
    path.write_bytes(data)
    return path


def capped(*arguments, status, megabytes=256):
    """Runs with a cap on memory and processor time, which the sanitizers could not start under."""
    def set_caps():
        resource.setrlimit(resource.RLIMIT_AS, (megabytes * MIB,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))

    return support.run(support.BUILD / "verbtrace", *arguments, status=status, preexec_fn=set_caps)


class DamageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        path = recording(host(), *start(), churn(500), create_qp(2, 513, errno="EINVAL"))
        cls.data = path.read_bytes()
        cls.calls = support.select(support.report(path))

    def read(self, data, warning):
        result = support.verbtrace("report", "--json", saved(data))
        self.assertEqual(result.stderr.count(warning), 1, result.stderr)
        events = support.json_lines(result.stdout)
        (lost,) = support.select(events, "lost")
        return support.select(events), lost["count"]

    def test_cut(self):
        calls, _ = self.read(self.data[:len(self.data) // 2], "cut short")
        self.assertGreater(len(calls), len(self.calls) // 3)
        self.assertEqual(calls, self.calls[:len(calls)])

    def test_damaged_chunk(self):
        data = bytearray(self.data)
        data[len(data) // 2] ^= 1
        calls, lost = self.read(data, "damaged")
        self.assertEqual(len(calls) + lost, len(self.calls))
        self.assertLess(lost, len(self.calls) // 4)
        self.assertEqual(calls[-1]["errno"], "EINVAL")

    def test_newer_version(self):
        path = saved(self.data[:8] + struct.pack("<I", 7) + self.data[12:])
        for command in (["report"], ["extract"], ["diff", path]):
            self.assertIn("format version 7", support.verbtrace(*command, path, status=125).stderr)

    def test_the_documented_format_is_read(self):
        body = chunk(RECORDS, *entries(EVENT, b'{"kind":"finding","text":"hello"}'))
        notes = chunk(NOTES, *entries(LATE_NOTES, b'{"cause":"later"}'))
        events = support.report(saved(FILE_HEADER + body + notes + chunk(END)))
        self.assertEqual(len(support.select(events, "finding", text="hello", cause="later")), 1)


class LimitTest(unittest.TestCase):
    def refused(self, body, **caps):
        path = saved(FILE_HEADER + body + chunk(END))
        self.assertIn("over the limit", capped("report", path, status=125, **caps).stderr)

    def test_a_bomb(self):
        self.refused(chunk(RECORDS, bytes(32 * MIB), 32 * MIB) * 200)
        self.refused(chunk(RECORDS, bytes(8 * MIB), 8 * MIB) * 200)

    def test_too_many_notes(self):
        self.refused(b"".join(chunk(NOTES, *entries(LATE_NOTES, bytes([n]) * MIB), pad_to=17000)
                              for n in range(1, 40)))

    def test_facts_that_pile_up(self):
        texts = (b'{"key%d":[%s{}]}' % (n, b"{}," * 300000) for n in range(40))
        self.refused(b"".join(chunk(RECORDS, *entries(HOST, text), pad_to=15000) for text in texts),
                     megabytes=1536)

    def test_a_bomb_that_lies_about_its_size(self):
        liar = chunk(RECORDS, bytes(100), 100, stored=zlib.compress(bytes(64 * MIB)))
        repeater = chunk(RECORDS, entries(EVENT, b"{}".ljust(MIB), 1000)[0], 2 * MIB, pad_to=17000)
        result = capped("report", saved(FILE_HEADER + (liar + repeater) * 50 + chunk(END)), status=0)
        self.assertIn("damaged", result.stderr)

    def test_endless_headers_and_holes(self):
        header = chunk(RECORDS, bytes(100), 100, pad_to=8 * MIB)[:48]
        path = saved(FILE_HEADER + header * 50000)
        with path.open("r+b") as file:
            file.truncate(1 << 36)
        self.assertIn("warning", capped("report", "--failed", path, status=0).stderr)

    def test_a_long_run_takes_little_disk_and_memory(self):
        path = long_run(400000)
        self.assertLess(path.stat().st_size / 400000, 40)
        self.assertIn("EINVAL", capped("report", "--failed", path, status=0, megabytes=64).stdout)


class TextTest(unittest.TestCase):
    EVIL = "\x1b]0;x\x07\x1b[2J\r\n\u009b\u202e*/\"`<img src=x>\npd9 = alloc_pd %n%s"

    @classmethod
    def setUpClass(cls):
        evil = cls.EVIL
        notes = {"origin": {"function": evil, "module": evil, "how": evil}, "stack": [evil],
                 "call_site": [{"function": evil, "file": evil, "offset": 1}], "cause": evil,
                 "check": {"text": evil, "file": evil, "source": [evil]}, "fix": {"text": evil}}
        lines = start(comm=evil, exe=evil, cgroup=evil)
        lines[1]["file"]["device"] = evil
        cls.path = recording(host(evil, kernel={"release": evil}, command=[evil]), *lines,
                             create_qp(2, 513, errno="EINVAL", notes=notes),
                             {"event": {"kind": "kernel_log", "text": evil}},
                             {"event": {"kind": evil, "failed": True, "status": evil}})

    def test_it_stays_text(self):
        good = recording(host(), *start(), create_qp(2, 512))
        for command in (["report"], ["report", "--failed"], ["report", "--markdown"],
                        ["report", "--json"], ["report", "--perfetto"], ["extract"],
                        ["extract", "--c"], ["diff", good], ["diff", "--json", good]):
            with self.subTest(command=command):
                result = support.verbtrace(*command, self.path, text=False,
                                           status=int(command[0] == "diff"))
                text = (result.stdout + result.stderr).decode()
                self.assertIn("create_qp", text)
                self.assertIsNone(re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]|\npd9", text))

    def test_json_keeps_it_whole(self):
        self.assertEqual(support.select(support.report(self.path))[0]["comm"], self.EVIL)
        json.loads(support.verbtrace("report", "--perfetto", self.path).stdout)
