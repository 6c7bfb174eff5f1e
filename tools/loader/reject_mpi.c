/*
 * The audit module runs this program when a process loads an MPI that cannot be replaced. It joins
 * the job in place of that process and ends it. A child of a joined rank is a singleton anyway, so
 * for it this program succeeds.
 */
#include "shm/job/job.h"
#include "shm/launch/supervisor.h"
#include "tools/loader/loader.h"

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage: reject_mpi PATH");
    if (job_join().rank_count > 1)
        job_fail(STATUS_CANNOT_RUN, FOREIGN_MPI_ERROR_FORMAT, argv[1]);
    return 0;
}
