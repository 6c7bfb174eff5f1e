#include "shm/diagnostics/snapshot.h"

#include "shm/base/hash.h"
#include "shm/transport/channel.h"

static bool is_endpoint_idle(int id, uint32_t sequence)
{
    return sequence % 2 ? sequence == get_mailbox(id)->doorbell.word : sequence != SEQUENCE_RUNNING;
}

uint64_t take_snapshot(int id_count, read_sequence_fn *read_sequence, void *context,
                       int *running_id)
{
    assert(*running_id >= 0 && *running_id < id_count);
    if (!is_endpoint_idle(*running_id, read_sequence(*running_id, context)))
        return 0;
    uint64_t fingerprint = 1;
    /* A large job's first ranks block while its last ones have yet to start. */
    for (int id = id_count - 1; id >= 0; id--) {
        uint32_t sequence = read_sequence(id, context);
        if (!is_endpoint_idle(id, sequence)) {
            *running_id = id;
            return 0;
        }
        fingerprint = hash_append(fingerprint, sequence);
    }
    return fingerprint;
}
