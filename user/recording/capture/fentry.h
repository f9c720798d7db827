/*
 * Finds the targets of fentry and fexit programs on libbpf's behalf. libbpf 1.1 searches all of
 * vmlinux's types again for every module that it tries, which takes seconds a program under
 * emulation.
 */
#pragma once

#include "model/kernel_function.h"

struct bpf_program;

/* Takes over SEC("fentry/...") and SEC("fexit/...") in every object that is opened from now on. */
void fentry__init(void);

/* Whether the kernel has BTF for @function under one of its names. */
bool fentry__can_find(const struct kernel_function *function);

/* The descriptor of a copy of the loaded @program that is for @function, or a negative errno. */
int fentry__load_copy(const struct bpf_program *program, const struct kernel_function *function);
