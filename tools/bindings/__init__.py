"""Generates mpi.h, the entry points and docs/api.md from the tables in libmini_mpi/api."""
