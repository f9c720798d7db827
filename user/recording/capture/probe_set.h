/* The attached programs of the capture or of one instrument, which are removed together. */
#pragma once

#include <bpf/libbpf.h>
#include <glib.h>

#include "model/kernel_function.h"

struct kprobes;
struct probe_set;

/* The entry of the kernel's table that @program's section names, as in "fexit/NAME", or NULL. */
const struct kernel_function *program__function(const struct bpf_program *program);

bool program__runs_on_return(const struct bpf_program *program);

/* How often the kernel has passed over @program because that CPU was already inside BPF. */
uint64_t program__skips(const struct bpf_program *program);

struct probe_set *probe_set__new(void);

/*
 * Attaches @program to @function, under whichever of its names this kernel has. With NULL, the
 * program's section says where.
 */
int probe_set__attach(struct probe_set *set, const struct bpf_program *program,
		      const struct kernel_function *function);

/* Attaches the descriptor @program, which it takes, to the function that it was loaded for. */
int probe_set__attach_loaded(struct probe_set *set, int program);

/* These take probes that the caller has attached. */
void probe_set__add(struct probe_set *set, struct bpf_link *link);
void probe_set__add_kprobes(struct probe_set *set, struct kprobes *kprobes);

/* The skips since the last call, of the programs on entries and of those given by descriptor. */
uint64_t probe_set__take_skips(struct probe_set *set);

/* Removes the probes in the background, and frees @set. Takes NULL too. */
void probe_set__remove(struct probe_set *set);
