/* A client of QEMU's machine protocol. */
#pragma once

#include <jansson.h>

/*
 * Runs one command. It takes @arguments, which may be NULL, and passes @fd along unless that is
 * negative. If @reply is not NULL it gets the result, which the caller releases.
 */
int qmp__call(int monitor, const char *command, json_t *arguments, int fd, json_t **reply);
