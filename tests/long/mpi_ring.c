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
