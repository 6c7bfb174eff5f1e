/*
 * Source locations for reports. A call site is written into a text as a location marker, which is
 * cheap and valid in every process. Markers are resolved by addr2line only when the text is
 * printed.
 */
#pragma once

#include <stdio.h>

#include "shm/base/base.h"

/* Writes a marker for the call whose return address is `caller`. Writes nothing for null. */
void write_location_marker(FILE *text, const void *caller);

/*
 * write_location_marker for a call in progress. Adds outer frames, to skip language bindings and
 * profilers.
 */
void write_backtrace_marker(FILE *text, const void *caller);

/* Returns a copy of `text` with each marker as " at FILE:LINE" if known. The caller frees it. */
char *resolve_location_markers(const char *text);

/* open_memstream without the length. *text is valid after fclose, and the caller frees it. */
FILE *open_text_stream(char **text);
