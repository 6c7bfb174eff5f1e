/* Pseudoterminals, so that a rank finds a terminal where the supervisor has one. */
#pragma once

/* An upper bound on the unread output that Linux buffers in a pseudoterminal. */
enum { TERMINAL_CAPACITY_BYTES = 128 << 10 };

/* Like pipe2(ends, O_CLOEXEC), but ends[1] is a terminal with the window size of `terminal_fd`. */
bool terminal_open(int terminal_fd, int ends[2]);

void terminal_copy_size(int from_fd, int to_fd);
