"""Failures recorded on 6.1 recur on 6.12, from their minimized scenarios and their C programs."""

from __future__ import annotations

import re
import unittest

import support

# What a reader of each minimized scenario would change, as a regular expression and its substitute.
CORRECTIONS = {
    "qp-send-sge": ("sge=33", "sge=32"),
    "qp-inline": ("=513", "=512"),
    "qp-raw-unprivileged": ("RAW_PACKET", "RC"),
    "cq-depth": ("32768", "32767"),
    "mw-type": ("type=3", "type=2"),
    "rtr-no-grh": (" => ", " ah_attr.is_global=1 => "),
    "rtr-mask": (r"\|AV", "|AV|MIN_RNR_TIMER"),
    "rtr-silent-peer": (r"192\.0\.2\.77", "192.0.2.1"),
    "mr-memlock-small": ("memlock 65536", "memlock 2M"),
    "mr-memlock-zero": ("memlock 0", "memlock 2M"),
    "mr-read-only": ("prot=r--", "prot=rw-"),
    "cm-port-taken": ("4420 => ", "4421 => "),
    "rtr-gid0": ("link-local", "ipv4"),
}
SILENT = ("cm-silent-peer", "wc-wrong-qpn", "wc-no-receive", "wc-past-region")
CASES = [*SILENT, *CORRECTIONS]

# Only rtr-gid0 depends on it: the others use the IPv4 GID.
NO_ROUTE = "sysctl -q net.ipv6.conf.d0.disable_ipv6=1\n"


class Travel(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        cls.dir = support.temp_dir()
        support.vm("sh", "-ec", NO_ROUTE + "verbtrace record --origin=off -o all.data -- sh -c "
                   f"'for c in {' '.join(CASES)}; do {support.program('cases')} $c; done; true'",
                   kernel="6.1", cwd=cls.dir)
        failures = [event for event in support.report("--failed", cls.dir / "all.data")
                    if event["kind"] in ("call", "cm_event") or "work_request" in event]
        cls.seqs = dict(zip(CASES, [event["seq"] for event in failures], strict=True))
        cls.run_all("6.1", {
            case: f"verbtrace extract --call {seq} {'' if case in SILENT else '--minimize'} "
                  f"-o {case}.scn all.data" for case, seq in cls.seqs.items()})

    @classmethod
    def run_all(cls, kernel: str, commands: dict[str, str]) -> dict[str, tuple[int, str]]:
        script = "".join(f"{command} 2>&1; echo \"@{name} $?\"\n" for name, command in commands.items())
        output = support.vm("sh", "-c", NO_ROUTE + script, kernel=kernel, cwd=cls.dir).stdout
        return {name: (int(status), text)
                for text, name, status in re.findall(r"(.*?)^@(\S+) (\d+)\n", output, re.S | re.M)}

    def test_each_case_recurs_and_its_correction_succeeds(self) -> None:
        commands, expected = {}, {}
        for case in CASES:
            text = (self.dir / f"{case}.scn").read_text()
            support.verbtrace("extract", "--c", "-o", f"{case}.c", f"{case}.scn", cwd=self.dir)
            support.run("cc", "-Wall", "-Werror", f"{case}.c", "-o", case, "-libverbs", "-lrdmacm",
                        cwd=self.dir)
            outcome = text.split("=> ")[-1].split()[0]
            commands[case] = f"verbtrace replay --bisect {case}.scn"
            commands[f"{case}.c"] = f"./{case}"
            expected[case] = expected[f"{case}.c"] = (1, outcome)
            if case in CORRECTIONS:
                self.assertLessEqual(len(re.findall(r"^(?!#|version)", text.strip(), re.M)), 10, text)
                (self.dir / f"{case}.fixed").write_text(re.sub(*CORRECTIONS[case], text))
                commands[f"{case}.fixed"] = f"verbtrace replay --bisect {case}.fixed"
                expected[f"{case}.fixed"] = (0, "good")
        results = self.run_all("6.12", commands)
        for name, (status, word) in expected.items():
            with self.subTest(name):
                self.assertEqual(results[name][0], status, results[name][1])
                self.assertIn(word, results[name][1])

    def test_on_siw_it_recurs_or_says_what_is_lacking(self) -> None:
        script = "".join(f"verbtrace replay --device siw0 --no-origin --call {self.seqs[case]} "
                         "all.data 2>&1; echo \"@$?\"\n"
                         for case in ("mr-read-only", "cm-port-taken", "mw-type", "rtr-mask"))
        output = support.vm("sh", "-c", script, kernel="6.1", flags=["--siw"], cwd=self.dir).stdout
        self.assertEqual(re.findall(r"^@(\d+)$", output, re.M), ["0", "0", "125", "125"], output)
        self.assertIn("siw0 does not support mw1 = alloc_mw", output)
        self.assertIn("siw0, an iWARP device, has no GID that fits gid(ipv4)", output)
