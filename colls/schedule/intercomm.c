/*
 * The barrier and the reductions of an intercommunicator. Each group reduces to its rank 0 in the
 * default order. The two leaders exchange their results, and each broadcasts or scatters the remote
 * one.
 */
#include "colls/schedule/builder.h"
#include "colls/schedule/catalogue.h"

static void reduce_to_remote_root(struct schedule *s, int root)
{
    if (root == ROOT_SELF)
        receive_from(s, s->ranks, all_blocks(s));
    if (root < 0)
        return;
    follow(s, "reduce", "binomial");
    if (s->rank == 0)
        send_to(s, s->ranks + root, all_blocks(s));
}

static void build_intercomm_schedule(struct schedule *s)
{
    const struct compiled_schedule *compiled = container_of(s, struct compiled_schedule, schedule);
    if (compiled->kind == REDUCE) {
        reduce_to_remote_root(s, compiled->remote_root);
        return;
    }
    follow(s, "reduce", "binomial");
    if (s->rank == 0) {
        send_to(s, s->ranks, all_blocks(s));
        receive_from(s, s->ranks, spare(all_blocks(s)));
        end_round(s);
        copy_blocks(s, spare(all_blocks(s)), all_blocks(s));
    }
    follow(s, compiled->kind == REDUCE_SCATTER ? "scatter" : "bcast", "binomial");
}

const struct algorithm intercomm_algorithm = {.name = "between_groups",
                                              .build = build_intercomm_schedule};
