#include "libmini_mpi/progress/wait_report.h"

#include "libmini_mpi/progress/communicator.h"
#include "libmini_mpi/progress/request.h"
#include "shm/diagnostics/symbolize.h"

void print_comm(FILE *text, struct comm *comm)
{
    if (!comm) {
        fputs("a communicator that has been freed", text);
    } else if (*object_get_name_string(&comm->object)) {
        for (const char *name = object_get_name_string(&comm->object); *name; name++)
            fputc((unsigned char)*name < ' ' ? '?' : *name, text);
    } else {
        fprintf(text, "%s %d ranks", comm->local ? "an intercommunicator to" : "a communicator of",
                comm->peer_count);
        if (comm->creation_site.name)
            fprintf(text, " made by %s", comm->creation_site.name);
        write_location_marker(text, comm->creation_site.caller);
    }
}

void print_rank(FILE *text, const struct comm *comm, int rank)
{
    if (rank == MPI_ANY_SOURCE) {
        fputs("any rank", text);
        return;
    }
    fprintf(text, "rank %d", rank);
    int id = comm ? comm->members[rank].endpoint : rank;
    if (comm && id >= arena.process_count)
        fprintf(text, " (endpoint %d of world rank %d)", job_get_endpoint(id)->local_index,
                job_get_endpoint_rank(id));
    else if (id != rank)
        fprintf(text, " (world rank %d)", id);
}

void record_awaited_rank(struct wait_report *report, const struct comm *comm, int rank)
{
    /* The wait-for graph has a vertex per process, so only main endpoints have edges. */
    if (rank >= 0 && report->endpoint == &main_endpoint &&
        comm->members[rank].endpoint < arena.process_count &&
        report->awaited_count < MAX_AWAITED_RANKS)
        report->awaited[report->awaited_count++] = comm->members[rank].endpoint;
}

void describe_comm(struct wait_report *report, struct comm *comm)
{
    fputs(" on ", report->text);
    print_comm(report->text, comm);
}

void describe_awaited_rank(struct wait_report *report, const struct comm *comm, int rank)
{
    fputs(", waiting for ", report->text);
    print_rank(report->text, comm, rank);
    record_awaited_rank(report, comm, rank);
}

void add_mismatch_check(struct wait_report *report, bool (*run)(void *argument), void *argument)
{
    if (report->mismatch_check_count < LENGTH(report->mismatch_checks))
        report->mismatch_checks[report->mismatch_check_count++] =
            (struct mismatch_check){run, argument};
}

void describe_request(struct wait_report *report, void *argument)
{
    struct request *request = argument;
    if (!request || !request_is_pending(request) ||
        report->request_count++ >= MAX_REPORTED_REQUESTS)
        return;
    if (request->call_name != get_call_site().name || request->caller != get_call_site().caller) {
        fprintf(report->text, "\nfor %s", request->call_name);
        write_location_marker(report->text, request->caller);
    }
    if (request->class->describe)
        request->class->describe(report, request);
    else if (request->owner && request->owner->kind == OBJECT_COMM)
        describe_comm(report, (struct comm *)request->owner);
}

void write_wait_report(struct wait_report *report, describe_wait_fn *describe, void *argument)
{
    if (report->endpoint != &main_endpoint)
        fprintf(report->text, "endpoint %d in ", report->endpoint->base.index);
    fputs(get_call_site().name, report->text);
    write_backtrace_marker(report->text, get_call_site().caller);
    if (describe)
        describe(report, argument);
    if (report->request_count > MAX_REPORTED_REQUESTS)
        fprintf(report->text, "\nand %d more requests",
                report->request_count - MAX_REPORTED_REQUESTS);
}
