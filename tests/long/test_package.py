"""Installed from a clone or from the Debian package, verbtrace works with the checkout gone."""

import shutil
import unittest

import support

RECORD = ("verbtrace", "record", "--", "rdmatest", "qedr-create-qp-einval")


class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = support.temp_dir()
        clone = cls.work / "clone"
        support.run("git", "clone", f"file://{support.ROOT}", clone)
        make = {"cwd": clone, "timeout": None, "env": {"MAKEFLAGS": ""}}
        support.run("make", "install", f"PREFIX={cls.work}/prefix", **make)
        make["env"].update(DEBFULLNAME="The test's packager", DEBEMAIL="root@localhost")
        support.run("make", "deb", **make)
        package, = (clone / "build").glob("verbtrace_*.deb")
        cls.package = shutil.move(package, cls.work)
        shutil.rmtree(clone)

    def check(self, prefix, *command):
        result = support.run(prefix / "bin/verbtrace-vm", "--", *command, cwd=support.temp_dir())
        return result.stdout + result.stderr

    def test_installed_from_a_clone(self):
        self.assertIn("rxe_qp_chk_cap", self.check(self.work / "prefix", *RECORD))
        self.check(self.work / "prefix", "modprobe", "verbtrace")

    def test_the_packager_is_the_maintainer(self):
        self.assertEqual(support.run("dpkg-deb", "-f", self.package, "Maintainer").stdout,
                         "The test's packager <root@localhost>\n")

    def test_unpacked_package(self):
        support.run("dpkg-deb", "-x", self.package, self.work / "root")
        self.assertIn("rxe_qp_chk_cap", self.check(self.work / "root/usr", *RECORD))
        source, = (self.work / "root/usr/src").iterdir()
        self.assertIn(source.name.partition("-")[2], (source / "dkms.conf").read_text())
        self.assertEqual(support.build_module("6.12", source).name, "verbtrace.ko")

    def test_package_installs_and_purges_in_a_guest(self):
        script = """dpkg --no-triggers -i "$0" && PATH=/usr/bin "$@" && dpkg --no-triggers -P verbtrace &&
                    test ! -e /usr/share/verbtrace"""
        self.assertIn("rxe_qp_chk_cap", support.vm("sh", "-c", script, self.package, *RECORD).stderr)

    def test_dkms_builds_the_module_in_a_guest(self):
        support.run("apt-get", "download", "dkms", cwd=self.work)
        dkms, = self.work.glob("dkms_*.deb")
        script = """set -e
                    dpkg-deb --fsys-tarfile "$1" | tar -x -C / --keep-directory-symlink
                    ln -sfn "$2" "/lib/modules/$(uname -r)/build"
                    dpkg --no-triggers -i "$0"
                    modprobe --verbose --ignore-install verbtrace
                    /usr/bin/verbtrace inject -e alloc_pd:error=EDQUOT -- rdmatest rc-exchange >/dev/null || :
                    rmmod verbtrace
                    dkms remove verbtrace/"$(dpkg-query -W -f '${source:Upstream-Version}' verbtrace)" --all
                    echo '$(error broken)' | tee -a /usr/src/verbtrace-*/Kbuild
                    for hook in dkms verbtrace; do /etc/kernel/postinst.d/$hook "$(uname -r)"; done
                    dpkg --no-triggers -P verbtrace
                    test -z "$(find "/lib/modules/$(uname -r)/" -name 'verbtrace.ko*')\""""
        result = support.vm("sh", "-c", script, self.package, dkms, support.kernel_part("6.1", "headers") / "build",
                            kernel="6.1", cwd=support.temp_dir(), timeout=1500)
        self.assertIn("/updates/dkms/verbtrace.ko", result.stdout)
        self.assertIn("verbtrace: no verbtrace.ko for", result.stderr)
        self.assertIn("fired 1 time (back end: module)", result.stderr)
