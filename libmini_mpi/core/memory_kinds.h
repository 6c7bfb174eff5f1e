/* The info keys for memory allocation kinds (MPI 5.0, section 11.4.3). */
#pragma once

struct info;
struct session;

/* The supported kinds for a new session with `hints`, which may be null. The caller frees them. */
char *memory_kinds_negotiate(const struct info *hints);

/*
 * Replaces *asserted, which is null or from malloc, with the mpi_assert_memory_alloc_kinds of
 * `hints`, unless that is absent or lists an unsupported kind.
 */
void memory_kinds_update_assertion(char **asserted, const struct info *hints);

/* Sets both keys for an object of `session`, which is null in the world model. */
void memory_kinds_report(struct info *info, const struct session *session, const char *asserted);

/* Sets the kinds that were requested at launch, if any, for MPI_INFO_ENV. */
void memory_kinds_report_request(struct info *info);
