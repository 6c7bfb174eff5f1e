#include "libmini_mpi/core/callback.h"

#include <pthread.h>
#include <unwind.h>

#include "libmini_mpi/core/call.h"

/* glibc runs these handlers in longjmp and pthread_exit. pthread.h declares only their buffer. */
void _pthread_cleanup_push(struct _pthread_cleanup_buffer *buffer, void (*handler)(void *),
                           void *argument);
void _pthread_cleanup_pop(struct _pthread_cleanup_buffer *buffer, int execute);

struct callback {
    struct _pthread_cleanup_buffer buffer;
    void (*cleanup)(void *argument);
    void *argument;
    struct callback *outer;
};

static void unwind_callback(void *argument)
{
    const struct callback *callback = argument;
    *get_innermost_callback() = callback->outer;
    if (callback->cleanup)
        callback->cleanup(callback->argument);
    call_unwind();
}

/*
 * The unwinder calls this for callback_run's frame when an exception passes. The `cleanup`
 * attribute would do the same, but would make every program load libgcc_s at start-up.
 */
_Unwind_Reason_Code callback_personality(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                         struct _Unwind_Exception *, struct _Unwind_Context *);

__attribute__((used)) _Unwind_Reason_Code callback_personality(int, _Unwind_Action actions,
                                                               _Unwind_Exception_Class,
                                                               struct _Unwind_Exception *,
                                                               struct _Unwind_Context *)
{
    /* In a forced unwind glibc runs the handler itself. */
    if (actions & _UA_CLEANUP_PHASE && !(actions & _UA_FORCE_UNWIND))
        _pthread_cleanup_pop(&(*get_innermost_callback())->buffer, true);
    return _URC_CONTINUE_UNWIND;
}

/* longjmp compares the buffer's address with the stack pointer, so ASan must not relocate it. */
NEVER_INLINE __attribute__((no_sanitize("address"))) void
callback_run(void (*invoke)(void *argument), void (*cleanup)(void *argument), void *argument)
{
    /* 0x1b is DW_EH_PE_pcrel | DW_EH_PE_sdata4. */
    __asm__(".cfi_personality 0x1b, callback_personality");
    struct callback **innermost = get_innermost_callback();
    struct callback callback = {.cleanup = cleanup, .argument = argument, .outer = *innermost};
    *innermost = &callback;
    _pthread_cleanup_push(&callback.buffer, unwind_callback, &callback);
    invoke(argument);
    _pthread_cleanup_pop(&callback.buffer, false);
    *innermost = callback.outer;
}
