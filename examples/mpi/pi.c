/* Each rank adds up its share of the integral of 4 / (1 + x^2), and rank 0 collects the sums. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    const long steps = 1000000;
    int rank, ranks, length;
    char host[MPI_MAX_PROCESSOR_NAME];
    double own = 0, total;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Get_processor_name(host, &length);
    for (long step = rank; step < steps; step += ranks) {
        double x = (step + 0.5) / steps;
        own += 4 / (1 + x * x) / steps;
    }
    MPI_Reduce(&own, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    printf("rank %d of %d is on %s\n", rank, ranks, host);
    if (rank == 0)
        printf("pi is %.9f\n", total);
    return MPI_Finalize();
}
