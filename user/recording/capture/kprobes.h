/* Attaches one BPF program to many places in the kernel, with kprobes, as fast as they allow. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bpf_program;
struct kprobes;

enum kprobe_kind {
	KPROBE_INSTRUCTION, /* before the instruction runs */
	KPROBE_RETURN, /* when the function that starts there returns */
};

/*
 * Attaches the loaded SEC("kprobe") @program at @addresses, from kernel__address(). There are no
 * cookies: the program tells places apart by the instruction pointer (see probe_skew in struct
 * abi), or on return by bpf_get_func_ip(). A place that the kernel refuses is left out and has
 * false in @armed, which may be NULL. Fails if it refuses them all.
 */
int kprobes__attach(struct kprobes **out, const struct bpf_program *program, enum kprobe_kind kind,
		    const uint64_t *addresses, size_t count, bool *armed);

/* The same in two steps, of which the first is slow. The caller detaches what it defined. */
int kprobes__define(struct kprobes **out, enum kprobe_kind kind, const uint64_t *addresses,
		    size_t count, bool *armed);
int kprobes__enable(struct kprobes *kprobes, const struct bpf_program *program);

/* Attaches @program to the return of @function, with room for thousands of threads inside it. */
int kprobes__attach_return(struct kprobes **out, const struct bpf_program *program,
			   const char *function);

/*
 * The program has stopped running when this returns. Removing the probes is slow, so a detached
 * process that holds none of our files does that. Takes NULL too.
 */
void kprobes__detach(struct kprobes *kprobes);
