/* Host lists and hostfiles. The functions exit on a syntax error or a remote host. */
#pragma once

/* Parses "[user@]name[:slots]". Returns the number of slots, or 0 if it is absent. */
int parse_host(const char *location, char *name);

/* Parses a `list` such as "localhost:2,localhost". Returns the number of slots. */
int parse_host_list(const char *flag, char *list);

/* Returns the number of slots, or 0 (all cores) if the file has one host and no count. */
int read_hostfile(const char *path);
