/* Fits a BPF object to the running kernel. bpf/portable.h is the programs' half of this. */
#pragma once

#include <sys/resource.h>

#include "bpf_lacks.h"

struct bpf_object;
struct bpf_program;

/*
 * Found by trial programs, on first use. VERBTRACE_BPF_LACKS, a list of the members' names, adds to
 * it, so that tests can stand in for a kernel with some backports.
 */
const struct bpf_lacks *bpf_compat__lacks(void);

/*
 * Linux 5.10 charges BPF to RLIMIT_MEMLOCK. This lifts that limit, and returns what it was: a
 * traced program must inherit the old one.
 */
struct rlimit bpf_compat__lift_memlock(void);

/* Before any object is opened. It may lift the limit for good. */
void bpf_compat__init(void);

/* Between open and load. */
int bpf_compat__adapt(struct bpf_object *object);

/* For a section handler of ours. If the kernel has no callbacks, hides those in dead branches. */
void bpf_compat__hide_callbacks(struct bpf_program *program);
