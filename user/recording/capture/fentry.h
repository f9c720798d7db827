/*
 * Finds the targets of fentry and fexit programs on libbpf's behalf. libbpf 1.1 searches all of
 * vmlinux's types again for every module that it tries, which takes seconds a program under
 * emulation.
 */
#pragma once

#include <stdbool.h>

/* Takes over SEC("fentry/...") and SEC("fexit/...") in every object that is opened from now on. */
void fentry__init(void);

/* Whether vmlinux or a loaded module has BTF for @function. */
bool fentry__can_find(const char *function);
