/* Describes sends, receives, probes and unexpected messages, for deadlock reports and --check. */
#pragma once

#include "libmini_mpi/progress/wait_report.h"

void describe_p2p_request(struct wait_report *report, void *request);
void describe_probe(struct wait_report *report, void *address);
void describe_message_address(struct wait_report *report, const char *direction,
                              const struct message_address *address);

/* Prints, for example, " from rank 1 with tag 7 on MPI_COMM_WORLD". */
void print_message_address(FILE *text, const char *direction,
                           const struct message_address *address);

struct unexpected_message;

/*
 * Returns false for an internal message. address->comm is null if the communicator has been freed.
 */
bool get_unexpected_address(const struct unexpected_message *message,
                            struct message_address *address);
