/* Explains imports of other MPIs' interfaces that the replacement libraries do not define. */
#pragma once

#include <link.h>

/*
 * Writes a message to stderr if `object` has such an import. Call before ld.so relocates it. This
 * does not end the process: with lazy binding, an import that is never called does no harm.
 */
void report_missing_imports(const struct link_map *object);
