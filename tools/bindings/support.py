"""Writes docs/api.md."""

import textwrap

from .calls import derive_calls
from .table import Chapter, Entry

INTRODUCTION = """\
# Supported calls

<!-- Generated from libmini_mpi/api/*.api by `make docs`. -->

`mpi.h` is the MPI 5.0 standard ABI. The library exports all {total} of its calls, each as `MPI_X`
and `PMPI_X`, and {left_out} of them are [left out](#left-out). Below, `(_c)` marks a call that
also has a large-count form. [Errors](errors.md) says what happens to a bad argument.

## Left out

These calls link, and raise `MPI_ERR_UNSUPPORTED_OPERATION` through the error handler.

{unsupported}

## Names from older standards

The ABI dropped these. `mpi.h` defines them on top of ABI calls, so a binary that uses them still
runs under another MPI.

| Names | Become |
|---|---|
| `MPI_Fint`, `MPI_Comm_c2f`, `MPI_Comm_f2c` and so on | `int`, `MPI_Comm_toint`, \
`MPI_Comm_fromint` |
| `MPI_F08_status`, `MPI_Status_c2f`, `_f2c`, `_c2f08`, `_f082c`, `_f2f08`, `_f082f` | a copy |
| `MPI_Address` | `MPI_Get_address` |
| `MPI_Type_hvector`, `_hindexed`, `_struct` | `MPI_Type_create_hvector` and so on |
| `MPI_Type_extent`, `_lb`, `_ub` | `MPI_Type_get_extent` |
| `MPI_Errhandler_create`, `_set`, `_get`, `MPI_Handler_function` | `MPI_Comm_create_errhandler` \
and so on |

The datatypes `MPI_LB` and `MPI_UB` have no ABI value. Use `MPI_Type_create_resized`.

## Under MPICH's and Open MPI's ABIs

The libraries for prebuilt programs export all the calls on this page, with the older names as
functions. They also have these extensions:

| Names | Result |
|---|---|
| `MPIX_Query_cuda_support`, `_hip_`, `_rocm_`, `_ze_`, `MPIX_GPU_query_support` | false |
| `MPIX_Allreduce_init` and the other persistent collectives | as `MPI_Allreduce_init` and so on |
| `MPIX_Send_enqueue` and the other operations on GPU streams | `MPI_ERR_UNSUPPORTED_OPERATION` |
| `MPIX_C_FLOAT16`, `MPIX_SHORT_FLOAT` and its complex types | work |
| `MPI_LB`, `MPI_UB`, `MPI_2COMPLEX`, `MPI_2DOUBLE_COMPLEX`, `MPIX_BFLOAT16` | `MPI_ERR_TYPE` |
| `MPIX_EQUAL` | `MPI_ERR_OP` |
| `OMPI_COMM_TYPE_NUMA`, `_L3CACHE` | as `MPI_COMM_TYPE_HW_GUIDED` with that resource |
| `OMPI_COMM_TYPE_BOARD`, `_HOST`, `_CU`, `_CLUSTER` | as `MPI_COMM_TYPE_SHARED` |
| the other `OMPI_COMM_TYPE_` constants | `MPI_COMM_NULL` |

`MPI_Get_version` gives 5.0 for MPICH, and 4.0 for Open MPI, whose ABI lacks later constants. Error
messages and exit statuses have the standard ABI's numbers for handles, wildcards and error classes.
"""


def format_call_list(entries: list[Entry]) -> str:
    names = [call.name for call in derive_calls(entries)]
    return textwrap.fill(", ".join(f"`MPI_{name}{'(_c)' * (f'{name}_c' in names)}`"
                                   for name in names if not name.endswith("_c")), 100)


def write_support_page(chapters: list[Chapter]) -> str:
    entries = [entry for chapter in chapters for entry in chapter.entries]
    left_out = [entry for entry in entries if "unsupported" in entry.flags]
    page = INTRODUCTION.format(total=len(derive_calls(entries)),
                               left_out=len(derive_calls(left_out)),
                               unsupported=format_call_list(left_out))
    for chapter in chapters:
        if supported := [entry for entry in chapter.entries if entry not in left_out]:
            page += f"\n## {chapter.title}\n\n{format_call_list(supported)}\n"
    return page
