/* Data sieving, as in ROMIO: one read of a range, from which several short runs are copied. */
#pragma once

struct file_transfer;

enum {
    /* A system call costs about as much as copying this many bytes. */
    SYSCALL_COST_IN_COPIED_BYTES = 4096,
    MAX_SIEVE_BYTES = 256 << 10,
};

/* Runs one step of a read. Returns false, without advancing `transfer`, if it does not apply. */
bool file_transfer_try_sieve(struct file_transfer *transfer);
