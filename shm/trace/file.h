/* Converts a job's trace logs to a file in the Trace Event format and a table of time per call. */
#pragma once

#include "shm/trace/log.h"

/* Call before the job starts, so that a bad `path` fails early. May fill `error_message`. */
bool trace_file_open(const char *path, char error_message[ERROR_MESSAGE_BYTES]);

/* Call once no rank runs. Unless `quiet`, prints the table to stderr. May fill `error_message`. */
bool trace_file_write(struct trace_log *logs, int rank_count, bool quiet,
                      char error_message[ERROR_MESSAGE_BYTES]);

/* For a singleton: forks a writer process that writes the file when this process exits. */
void start_trace_writer(struct trace_log *log);

/* Asks the writer process, if there is one, to write the file now, and waits for it. */
void finish_trace_writer(void);
