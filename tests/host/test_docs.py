"""The manual's links, and the pages and files that the manual and the source name."""

import re
import unittest

import support

PAGES = [support.ROOT / "README.md", *sorted((support.ROOT / "docs").rglob("*.md"))]
SOURCE_FOLDERS = ("bpf", "debian", "docs", "include", "kernel", "mk", "packaging", "scenarios", "scripts", "tests", "user")
# The keys below these are names of fields, counters, devices or functions.
OPEN_KEYS = ("args", "reply", "rises", "max", "current", "unhooked")


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    """The anchors that GitHub gives to the headings."""
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))]


def links(page):
    """Each relative link, as its file and its anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield ((page.parent / path).resolve() if path else page), anchor


class Manual(unittest.TestCase):
    def test_links_lead_to_one_place(self):
        broken = [f"{page.name}: {target.name}#{anchor}" for page in PAGES for target, anchor in links(page)
                  if not target.exists() or (anchor and anchors(target).count(anchor) != 1)]
        self.assertEqual(broken, [])

    def test_readme_links_to_every_page(self):
        self.assertEqual(set(PAGES[1:]) - {target for target, _ in links(PAGES[0])}, set())

    def test_files_that_the_manual_names_exist(self):
        named = {(page.name, path) for page in PAGES
                 for path in re.findall(rf"`((?:{'|'.join(SOURCE_FOLDERS)})/[\w./*-]*)`", page.read_text())
                 if "NAME" not in path}
        self.assertTrue(named)
        self.assertEqual([pair for pair in named if not any(support.ROOT.glob(pair[1]))], [])

    def test_json_reference_has_every_kind_and_key_of_the_samples(self):
        def keys(value):
            if isinstance(value, list):
                return set().union(*map(keys, value))
            if not isinstance(value, dict):
                return set()
            return set(value).union(*(keys(item) for key, item in value.items() if key not in OPEN_KEYS))

        reference = prose(support.ROOT / "docs/json.md")
        listed = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", reference))))
        events = [event for sample in (support.ROOT / "tests/samples").glob("*.data")
                  for event in support.report(sample)]
        self.assertTrue(events)
        self.assertEqual((keys(events) | {event["kind"] for event in events}) - listed, set())

    def test_pages_that_the_source_names_exist(self):
        files = [file for folder in SOURCE_FOLDERS for file in (support.ROOT / folder).rglob("*")
                 if file.is_file() and "__pycache__" not in file.parts]
        named = {(file.name, page) for file in files
                 for page in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text(errors="replace"))}
        self.assertTrue(named)
        self.assertEqual([pair for pair in named if not (support.ROOT / pair[1]).exists()], [])
