/*
 * Models shm/sync/doorbell.[ch] as endpoint_wait uses it. The futex has no timeout here, so a lost
 * wake-up leaves a thread blocked in the final state.
 *
 * A notifier's store stays in a store buffer until a fence or any later time. Two notifiers each
 * publish one event: MESSAGE, which any thread may deliver and which wakes every sleeper, and FLAG,
 * which only its waiters read and which wakes only them.
 *
 *   THREADS=1    one thread waits for both events, in either order
 *   THREADS=2    two threads share a lock, and one of them waits only for FLAG
 *   MEMBARRIER   the sleeper's membarrier replaces the notifiers' fence
 *
 * Injected faults that spin must detect:
 *   NO_FENCE        the store-load fence is omitted
 *   NO_WAKE_COUNT   the futex word does not count wake-ups
 *   NO_REARM        the sleeper does not arm again when its awaited event changes
 */
#define MESSAGE 0 /* notifies with EVENT_URGENT */
#define FLAG 1
#define EVENT_COUNT 2
#define EVENT_ANY EVENT_COUNT
#define ASLEEP 1
#ifdef NO_WAKE_COUNT
#define COUNT_UNIT 0
#else
#define COUNT_UNIT 2
#endif

byte word, awaited_event;
bool buffered[EVENT_COUNT], published[EVENT_COUNT];
bool delivered, locked;
bool in_futex[2];

#define drain_store_buffer(event) \
    published[event] = published[event] || buffered[event]; buffered[event] = false

/* doorbell_notify_after_fence */
inline notify_doorbell(event)
{
    loaded_word = word;
    if
    :: (loaded_word & ASLEEP) &&
       (event == MESSAGE || awaited_event == EVENT_ANY || awaited_event == event) ->
        if
        :: atomic { word == loaded_word -> word = word - ASLEEP + COUNT_UNIT; loaded_word = 0 }
            d_step { in_futex[0] = false; in_futex[1] = false }
        :: atomic { word != loaded_word -> loaded_word = 0 }
        fi
    :: atomic { else -> loaded_word = 0 }
    fi
}

proctype store_buffer(byte event)
{
end:
    d_step { buffered[event] -> drain_store_buffer(event) }
}

proctype notifier(byte event)
{
    byte loaded_word;
    buffered[event] = true;
#ifdef MEMBARRIER
    if
    :: !(word & ASLEEP) -> goto skip_notify
    :: else
    fi;
#endif
#if defined(MEMBARRIER) || !defined(NO_FENCE)
    d_step { drain_store_buffer(event) }
#endif
    notify_doorbell(event);
skip_notify:
    skip
}

inline arm_doorbell()
{
    awaited_event = requested_event;
    d_step { word = word | ASLEEP; armed_word = word }
#if defined(MEMBARRIER) && !defined(NO_FENCE)
    d_step { drain_store_buffer(0); drain_store_buffer(1) }
#endif
}

/* backoff_advance */
inline advance_backoff()
{
    if
#ifdef NO_REARM
    :: armed_word ->
#else
    :: armed_word && awaited_event == requested_event ->
#endif
        if
        :: d_step { in_futex[thread_id] = word == armed_word; armed_word = 0 }
            !in_futex[thread_id]
        :: d_step { thread_id == 0 -> armed_word = 0 } /* interrupted by a signal */
        fi
    :: else -> arm_doorbell()
    fi
}

/* endpoint_wait. The lock is held except in advance_backoff. */
inline wait_for_event(event)
{
    do
    :: (event == MESSAGE -> delivered : published[event]) -> break
    :: else ->
        if
        :: d_step { published[MESSAGE] && !delivered -> delivered = true }
#if THREADS > 1
            notify_doorbell(MESSAGE)
#endif
        :: d_step { !published[MESSAGE] || delivered -> locked = false }
            advance_backoff();
            atomic { !locked -> locked = true }
        fi
    od
}

proctype thread(byte thread_id)
{
    byte loaded_word, armed_word, requested_event = EVENT_ANY;
    atomic { !locked -> locked = true }
#if THREADS == 1
    byte first_event, step;
    if :: first_event = 0 :: first_event = 1 fi;
    for (step : 0 .. EVENT_COUNT - 1) {
        requested_event = (first_event + step) % EVENT_COUNT;
        wait_for_event(requested_event);
        if
        :: skip /* the wait continues with another event, as when a request needs polling */
        :: armed_word ->
            d_step { word = (word & ASLEEP -> word - ASLEEP + COUNT_UNIT : word); armed_word = 0 }
        fi
    }
#else
    if
    :: thread_id == 0 -> wait_for_event(MESSAGE); armed_word = 0
    :: else
    fi;
    wait_for_event(FLAG);
#endif
    locked = false
}

init
{
    byte i;
    atomic {
        for (i : 0 .. EVENT_COUNT - 1) { run notifier(i); run store_buffer(i) }
        for (i : 0 .. THREADS - 1) { run thread(i) }
    }
}
