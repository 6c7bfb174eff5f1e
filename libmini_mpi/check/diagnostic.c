#include "libmini_mpi/check/diagnostic.h"

#include <ctype.h>

#include "libmini_mpi/progress/communicator.h"
#include "shm/job/job.h"

static char *diagnostic_text;

void print_call_site(FILE *text, struct call_site origin)
{
    fputs(origin.name, text);
    write_backtrace_marker(text, origin.caller);
}

void print_elements(FILE *text, const struct datatype *type, int64_t count)
{
    char elements[128];
    datatype_describe(type, count, elements, sizeof elements);
    fprintf(text, "%s%s", isdigit(*elements) ? "" : "1 x ", elements);
}

FILE *diagnostic_begin(void)
{
    return open_text_stream(&diagnostic_text);
}

void diagnostic_abort(FILE *diagnostic)
{
    fclose(diagnostic);
    job_fail(1, "check: rank %d: %s", comm_world.rank, resolve_location_markers(diagnostic_text));
}
