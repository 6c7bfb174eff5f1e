"""Signal handlers that language runtimes install do not keep a deadlocked job alive."""

import sys

from tests.support.launching import BUILD, MPICC, MPIEXEC, LaunchTest, run_command

RECEIVER = """
#include <mini_mpi.h>
static MPI_Comm endpoint;
void create_endpoint(void) {
    MPI_Init_thread(0, 0, MPI_THREAD_MULTIPLE, &(int){0});
    MPIX_Comm_create_endpoints(MPI_COMM_WORLD, 1, MPI_INFO_NULL, &endpoint);
}
void receive_message(void) { MPI_Recv(0, 0, MPI_INT, 0, 0, endpoint, MPI_STATUS_IGNORE); }
"""

PYTHON_PROGRAM = """
import ctypes, threading
library = ctypes.CDLL("./receiver.so")
library.create_endpoint()
threading.Thread(target=library.receive_message).start()
threading.Event().wait()
"""

OPENMP_PROGRAM = """
call create_endpoint()
!$omp parallel num_threads(3)
!$omp single
call receive_message()
!$omp end single
!$omp end parallel
end
"""


class DeadlockInRuntimes(LaunchTest):
    def setUp(self) -> None:
        (self.scratch / "receiver.c").write_text(RECEIVER)
        self.run_checked(MPICC, "-shared", "-fPIC", "receiver.c", "-o", "receiver.so",
                         cwd=self.scratch)

    def assert_deadlocks(self, *command: object) -> None:
        result = run_command(MPIEXEC, "--timeout", 20, "-n", 2, *command, cwd=self.scratch)
        self.assert_fails(result, 123, "mini_mpi: deadlock: no rank can go on")

    def test_python_deadlock_is_detected(self) -> None:
        self.assert_deadlocks(sys.executable, "-c", PYTHON_PROGRAM)

    def test_fortran_openmp_deadlock_is_detected_under_asan(self) -> None:
        (self.scratch / "barrier.f90").write_text(OPENMP_PROGRAM)
        self.run_checked(BUILD / "bin/mpifort", "-fopenmp", "-fsanitize=address",
                         "-fno-underscoring",
                         "barrier.f90", "./receiver.so", cwd=self.scratch)
        self.assert_deadlocks("./a.out")
