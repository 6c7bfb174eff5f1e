"""Generates the C entry points of the foreign ABIs: MPICH's and Open MPI's."""
