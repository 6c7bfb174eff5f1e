#include "colls/mismatch/call_signature.h"

#include <ctype.h>
#include <stdio.h>

static void format_function_name(uint32_t signature, bool nonblocking, char *text, size_t capacity)
{
    enum collective_kind kind = signature_get_kind(signature);
    bool irregular = signature_get_field(signature, IRREGULAR_SHIFT, ORIGIN_SHIFT);
    const char *suffix = irregular ? "v" : "";
    if (kind == REDUCE_SCATTER)
        suffix = irregular ? "" : "_block";
    snprintf(text, capacity, "MPI_%s%s%s%s", nonblocking ? "i" : "",
             signature_get_root(signature) == ROOT_NEIGHBORHOOD ? "neighbor_" : "",
             collective_get_name(kind), suffix);
    text[sizeof "MPI"] = toupper(text[sizeof "MPI"]);
}

void format_call_signature(uint32_t signature, const char *const *op_names,
                           char text[SIGNATURE_TEXT_BYTES])
{
    enum collective_origin origin = signature_get_field(signature, ORIGIN_SHIFT, OPERATION_SHIFT);
    if (!signature || origin >= ORIGIN_LIBRARY) {
        snprintf(text, SIGNATURE_TEXT_BYTES, "%s",
                 !signature ? "nothing"
                 : origin == ORIGIN_CHECK
                     ? "a communication collective, MPI_Barrier or MPI_Finalize"
                     : "a collective routine of communicators, windows or files");
        return;
    }
    char name[28], root[28] = "", operation[64] = "";
    format_function_name(signature, origin == ORIGIN_NONBLOCKING, name, sizeof name);
    int rank = signature_get_root(signature);
    if (signature_has_root(signature) && rank >= 0)
        snprintf(root, sizeof root, " with root %d", rank);
    else if (signature_has_root(signature))
        snprintf(root, sizeof root, " with root MPI_%s", rank == ROOT_SELF ? "ROOT" : "PROC_NULL");
    int op_id = signature_get_field(signature, OPERATION_SHIFT, ELEMENT_SHIFT);
    if (op_id)
        snprintf(operation, sizeof operation, " (%s on %u-byte elements)", op_names[op_id - 1],
                 signature_get_field(signature, ELEMENT_SHIFT, ROOT_SHIFT));
    snprintf(text, SIGNATURE_TEXT_BYTES, "%s%s%s", name, root, operation);
}
