/* Reads the small text files and directories of /sys and /proc. */
#pragma once

#include <glib.h>
#include <stdbool.h>

bool sysfs__exists(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The first page of a file, without the white space around it, or NULL. The caller frees it. */
char *sysfs__read(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* The last component of a symlink's target, or NULL. The caller frees it. */
char *sysfs__link_name(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* A directory's names, with mlx5_2 before mlx5_10; none if it is missing. The caller frees them. */
GStrv sysfs__list(const char *format, ...) G_GNUC_PRINTF(1, 2);
