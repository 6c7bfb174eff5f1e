#include "shm/remote_copy/spinlock.h"

#include "shm/remote_copy/copy_server.h"
#include "shm/sync/spin_wait.h"

static bool is_spinlock_free(void *lock)
{
    copy_server_poll();
    return !atomic_load_explicit((_Atomic bool *)lock, memory_order_acquire);
}

void spinlock_wait(_Atomic bool *lock)
{
    spin_until(is_spinlock_free, (void *)lock, NO_TIMEOUT);
}
