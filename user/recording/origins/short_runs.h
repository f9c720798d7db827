/*
 * Remembers the last command that was brief and made few calls. One that is being
 * debugged is run again and again, and gains more from a quick start than from cheaper probes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool short_runs__has(char *const *argv);
void short_runs__note(char *const *argv, uint64_t calls, uint64_t duration_ns);
