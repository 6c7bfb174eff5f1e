/*
 * MPI_Finalize can drop a freed, unmatched receive only once no peer can send to it. So an endpoint
 * publishes that it will start no more sends, when it finalizes or frees its last communicator.
 */
#pragma once

#include "libmini_mpi/p2p/message.h"

/* Applies to the communicators created so far; a later session creates new ones. */
void announce_sends_closed(struct endpoint *endpoint);

/*
 * Whether `peer` has closed its sends and all are delivered. If not, `peer` will wake this
 * endpoint.
 */
bool are_peer_sends_closed(const struct comm *comm, int peer);
