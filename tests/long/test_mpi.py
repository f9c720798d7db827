"""Open MPI jobs, with a recorder for each rank under mpirun."""

import unittest

import support
from support import select

MPIRUN = ("mpirun --allow-run-as-root --oversubscribe -np 2 --bind-to none --mca plm isolated "
          "--mca btl self")
UCX = ("--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any -x UCX_TLS=rc_v,ud_v "
       "-x UCX_NET_DEVICES=rxe0:1 -x UCX_IB_GID_INDEX=1 -x UCX_UD_VERBS_ETH_DGID_CHECK=n")
LIBFABRIC = "--mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include verbs"
RING = r"""
/* Each rank passes a small and a large message to the next, and rank 0 says so. */
#include <mpi.h>
#include <stdio.h>

static char sent[1 << 18], received[sizeof(sent)];

int main(int argc, char **argv)
{
    int rank, ranks;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int size = 1; size <= (int)sizeof(sent); size <<= 9)
        MPI_Sendrecv(sent, size, MPI_CHAR, (rank + 1) % ranks, 0, received, size, MPI_CHAR,
                 MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!rank)
        puts("passed");
    return MPI_Finalize();
}
"""


class OpenMpi(unittest.TestCase):
    def job(self, settings: str, then: str = "", **options):
        shared = support.temp_dir()
        support.run("mpicc", "-o", shared / "ring", "-xc", "-", input=RING)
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

    def test_attaching_to_mpirun_follows_the_ranks_that_it_has_started(self):
        shared = support.temp_dir()
        support.run("mpicc", "-o", shared / "ring", "-xc", "-", input=RING)
        support.vm("sh", "-c", f"""
            {MPIRUN} {UCX} sh -c 'echo >>started; until [ -e go ]; do sleep 0.1; done; exec ./ring' & job=$!
            until [ "$(cat started | wc -l)" = 2 ]; do sleep 0.1; done 2>/dev/null
            verbtrace record -o job.data -p $job 2>log &
            until [ -s log ]; do sleep 0.1; done
            touch go; wait""", cwd=shared)
        calls = select(support.report(shared / "job.data"), verb="modify_qp")
        self.assertEqual(len({call["pid"] for call in calls}), 2)
