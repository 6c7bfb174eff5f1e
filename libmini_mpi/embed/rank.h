/* The main function of an embedded rank: a function call in a forked copy of the caller. */
#pragma once

/* `log_fd` is the result log to which mini_mpi_hand_back appends. */
[[noreturn]] void embedded_rank_run(int rank, int (*rank_main)(void *), void *arg, int log_fd);
