"""Open MPI jobs, with a recorder for each rank under mpirun."""

import unittest

import support
from support import select

MPIRUN = ("mpirun --allow-run-as-root --oversubscribe -np 2 --bind-to none --mca plm isolated "
          "--mca btl self")
UCX = ("--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_v,ud_v "
       "-x UCX_NET_DEVICES=rxe0:1 -x UCX_IB_GID_INDEX=1 -x UCX_UD_VERBS_ETH_DGID_CHECK=n")
LIBFABRIC = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs"


class OpenMpi(unittest.TestCase):
    def job(self, settings: str, then: str = "", **options):
        shared = support.temp_dir()
        support.run("mpicc", "-o", shared / "ring", support.ROOT / "tests/long/mpi_ring.c")
        result = support.vm(
            "sh", "-c", f"{MPIRUN} {settings} verbtrace record -o job.%h.%p.data -- ./ring{then}",
            cwd=shared, **options)
        return result, sorted(shared.glob("job.*.data"))

    def assert_healthy(self, settings: str):
        result, files = self.job(settings)
        self.assertIn("passed", result.stdout)
        self.assertEqual(len(files), 2)
        self.assertEqual([e for e in support.report("--failed", *files) if e["kind"] != "host"], [])
        return support.report(*files)

    def test_ucx(self):
        self.assertTrue(select(self.assert_healthy(UCX), verb="modify_qp"))

    def test_libfabric(self):
        events = self.assert_healthy(f"{LIBFABRIC} -x FI_UNIVERSE_SIZE=2")
        self.assertTrue(select(events, verb="create_qp", errno="EINVAL", recovered=True))

    def test_libfabric_without_its_universe_size(self):
        result, _ = self.job(LIBFABRIC, then="; verbtrace explain --json job.*.data")
        self.assertNotIn("passed", result.stdout)
        objects = support.json_lines(result.stdout[result.stdout.index('{"kind"'):])
        failure = select(objects, verb="create_cq", errno="EINVAL")[0]
        self.assertIn(32767, [value["value"] for value in failure["check"]["values"]])
