#include "shm/diagnostics/scheduler.h"

#include <stdio.h>

#include "shm/base/hash.h"
#include "shm/diagnostics/snapshot.h"
#include "shm/job/blocked_state.h"
#include "shm/job/control_block.h"
#include "shm/job/settings.h"
#include "shm/transport/channel.h"

/* scheduler_token's low HOLDER_BITS are the holder's rank + 1, or 0. The rest count grants. */
enum { HOLDER_BITS = 16, HOLDER_MASK = (1 << HOLDER_BITS) - 1 };
static_assert(JOB_MAX_RANKS < 1 << HOLDER_BITS);

/* The finalizer of SplitMix64. */
static uint64_t mix_splitmix64(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

uint64_t scheduler_get_random(uint64_t first, uint64_t second)
{
    return mix_splitmix64(
        mix_splitmix64(mix_splitmix64(hash_word(settings.shuffle)) + hash_word(first)) +
        hash_word(second));
}

/* Of the ranks that request the token, the one with the highest seeded priority receives it. */
struct token_election {
    uint64_t token, max_priority;
    int chosen_rank; /* -1 if no rank requests the token */
};

static uint32_t read_quiescent_sequence(int rank, void *context)
{
    struct token_election *election = context;
    struct job_control_block *control = arena.control;
    const struct blocked_state *blocked = get_blocked_state(control, arena.process_count, rank);
    enum rank_state state = control->slots[rank].state;
    if (state == RANK_LEFT || state == RANK_EXITED)
        return SEQUENCE_INACTIVE;
    /* Loaded before requests_token, which scheduler_enter_quiescence stores first. */
    uint32_t sequence = blocked->quiescent_sequence;
    if (blocked->requests_token &&
        scheduler_get_random(election->token, rank) >= election->max_priority) {
        election->max_priority = scheduler_get_random(election->token, rank);
        election->chosen_rank = rank;
    }
    return sequence;
}

static uint64_t take_election_snapshot(uint64_t token, struct token_election *election)
{
    *election = (struct token_election){.token = token, .chosen_rank = -1};
    return take_snapshot(arena.process_count, read_quiescent_sequence, election, &(int){0});
}

void scheduler_grant_token(void)
{
    struct job_control_block *control = arena.control;
    uint64_t token = control->scheduler_token;
    struct token_election election;
    uint64_t fingerprint = token & HOLDER_MASK ? 0 : take_election_snapshot(token, &election);
    if (fingerprint && take_election_snapshot(token, &election) == fingerprint &&
        election.chosen_rank >= 0 &&
        atomic_compare_exchange_strong(&control->scheduler_token, &token,
                                       token + election.chosen_rank + 1))
        doorbell_notify(&get_mailbox(election.chosen_rank)->doorbell, EVENT_URGENT);
}

void scheduler_enter_quiescence(uint32_t armed, bool requests_token)
{
    assert(armed % 2 == 1);
    get_own_blocked_state()->requests_token = requests_token;
    get_own_blocked_state()->quiescent_sequence = armed;
    scheduler_grant_token();
}

void scheduler_exit_quiescence(void)
{
    get_own_blocked_state()->quiescent_sequence = 0;
}

bool scheduler_try_acquire_token(void)
{
    struct job_control_block *control = arena.control;
    uint64_t token = control->scheduler_token;
    if ((int)(token & HOLDER_MASK) != arena.self + 1)
        return control->replay_disabled;
    scheduler_exit_quiescence();
    control->scheduler_token = (token | HOLDER_MASK) + 1;
    return true;
}

static bool is_ptraced(pid_t pid)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "re");
    int tracer = 0;
    while (status && fgets(line, sizeof line, status) &&
           sscanf(line, "TracerPid: %d", &tracer) != 1) {
    }
    if (status)
        fclose(status);
    return tracer != 0;
}

bool is_any_rank_debugged(void)
{
    for (int rank = 0; rank < arena.process_count; rank++)
        if (is_ptraced(job_get_pid(rank)))
            return true;
    return false;
}

void scheduler_disable_replay(const char *reason)
{
    struct job_control_block *control = arena.control;
    if (!atomic_exchange(&control->replay_disabled, true))
        fprintf(stderr, "mini_mpi: --shuffle: %s, so this seed may not give the same run again\n",
                reason);
}
