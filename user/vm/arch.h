/* The architectures that a guest can have, and how QEMU runs each. */
#pragma once

#include <stdbool.h>

struct vm_arch {
	const char *name; /* as --arch and the scripts in host/ take it */
	const char *uname;
	const char *qemu;
	const char *board;
	const char *cpu;
	const char *emulated_cpu; /* properties that make emulation faster */
	const char *kernel_arguments;
	const char *kvm_support; /* a pattern that /proc/cpuinfo must match */
	bool has_card_models;
};

/* Finds one by either of its names, or with NULL the host's. */
int vm_arch__find(const char *name, const struct vm_arch **arch);

/* Whether the host's own programs run in such a guest. */
bool vm_arch__is_native(const struct vm_arch *arch);
