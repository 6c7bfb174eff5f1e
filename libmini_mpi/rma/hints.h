/* A window's info hints. They are stored and reported, but no code path depends on them. */
#pragma once

struct info;

/* Returns the default hints of a new window. */
struct info *win_create_hints(bool noncontiguous);
