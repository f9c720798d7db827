"""Runs the cases of tests/programs/provider.c under a plain `record`, and explains their failures."""

from __future__ import annotations

import unittest
from typing import Any

import support


class Cases(unittest.TestCase):
    cases: str
    recording: support.Recording

    @classmethod
    def setUpClass(cls) -> None:
        cls.recording = support.record(support.program("provider"), *cls.cases.split(),
                                       flags=["--origin=off"])
        cls.explained = support.verbtrace("explain", "--all", "--json", cls.recording.path)

    def answer(self, case: str) -> Any:
        found, = (event for event in support.json_lines(self.explained.stdout)
                  if event.get("comm") == case)
        return found

    def assert_fixed(self, case: str, fix: str, *words: str) -> None:
        answer = self.answer(case)
        self.assertIn(fix, answer["fix"]["text"])
        self.assertTrue(answer["fix"]["verified"], answer)
        for word in words:
            self.assertIn(word, answer["cause"])
