/* Reads a backtrace as the kernel prints it, with "function+0xoffset/0xsize" on each line. */
#pragma once

/* Its lines, for g_strfreev(), without the two that each fexit program on the way has added. */
char **backtrace__lines(const char *text);
