/*
 * Calls into the program: error handlers, attribute and request callbacks, and user operations. Any
 * of them may exit nonlocally, by an exception, longjmp or pthread_exit. That also ends the MPI
 * call that invoked it, whose locks must then be released.
 */
#pragma once

/*
 * Calls invoke(argument). If that exits nonlocally, calls cleanup(argument), unless `cleanup` is
 * null, and then call_unwind.
 */
void callback_run(void (*invoke)(void *argument), void (*cleanup)(void *argument), void *argument);
