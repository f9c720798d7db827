"""The lint rule on which folder may include which."""

import unittest

import support

TABLE = "util:\nstage/low:\nstage/high: stage top\ntop: stage/high\n"


class Layers(unittest.TestCase):
    def check(self, file, header, status):
        root = support.temp_dir()
        (root / "layers").write_text(TABLE)
        (root / file).parent.mkdir(parents=True)
        (root / file).write_text(f'#include <sys/types.h>\n#include "{header}"\n')
        return support.run(support.ROOT / "scripts/check-layers", root, status=status).stdout

    def test_listed_folders_their_stage_and_util_pass(self):
        for file, header in (("top/a.c", "stage/high/b.h"), ("stage/high/a.h", "stage/low/b.h"),
                             ("top/a.c", "util/b.h"), ("top/a.c", "top/b.h")):
            self.assertEqual(self.check(file, header, 0), "")

    def test_unlisted_include_is_named(self):
        self.assertIn("top/a.c:2: top may not include stage/low", self.check("top/a.c", "stage/low/b.h", 1))

    def test_the_table_cannot_allow_a_cycle(self):
        self.assertIn("may not include top", self.check("stage/high/a.c", "top/b.h", 1))

    def test_new_folder_must_be_listed(self):
        self.assertIn("does not list the folder new", self.check("new/a.c", "util/b.h", 1))
