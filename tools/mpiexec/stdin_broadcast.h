/* --stdin all: a child process copies mpiexec's stdin to a pipe per rank. */
#pragma once

/* Call before the ranks start. Exits on failure. */
void stdin_broadcast_start(int rank_count);

/* In the process of `rank`: makes its pipe stdin. */
void stdin_broadcast_attach(int rank);
