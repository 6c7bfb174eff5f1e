/*
 * Replacements for fflush(NULL), which locks every stream and so blocks while another thread is in
 * fgets. These functions lock only the streams that have buffered output.
 */
#pragma once

/* For a process that continues running. Blocks on stream locks and on full pipes. */
void flush_streams(void);

/* Before a normal _exit. Blocks on full pipes, but ignores a stream lock after a timeout. */
void flush_streams_at_exit(void);

/*
 * Before an abnormal exit. Also closes Fortran units, and abandons any step that times out. Only
 * the first call has an effect. The program must not continue afterward.
 */
void flush_before_abort(void);

/* flush_before_abort, then print_diagnostic with a timeout. */
void print_before_abort(const char *message);

/* Writes "mini_mpi: <message>\n" to the descriptor of stderr, without taking the stream's lock. */
void print_diagnostic(const char *message);
