/* The entry points of --check for the layers below. */
#include "libmini_mpi/check/buffer_tracker.h"
#include "libmini_mpi/check/leak_check.h"

const struct check_hooks check_hooks = {
    .record_handle = record_allocation_site,
    .start_request = tracker_start_request,
    .finish_request = tracker_finish_request,
    .free_request = tracker_free_request,
    .report_leaks = report_finalize_leaks,
};
