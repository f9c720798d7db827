/* Loads the capture's BPF object and attaches it to the RDMA modules, whenever they are there. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct bpf_map;
struct bpf_object;
struct capture_control;
struct hooks;
struct kernel_function;

enum hook_kind {
	HOOKS_AUTO, /* fentry where it loads and would lose nothing, else kprobes */
	HOOKS_FENTRY, /* for each module that has BTF */
	HOOKS_KPROBES,
};

/* Attaching is slow, so a thread goes on with it until hooks__await(); the maps can be used
 * meanwhile. */
int hooks__open(struct hooks **hooks, enum hook_kind kind);
int hooks__await(struct hooks *hooks);
void hooks__close(struct hooks *hooks);

/* Hooks the module @name, which has just been loaded, if it is one of ours: says whether. */
bool hooks__module_loaded(struct hooks *hooks, const char *name);

/* Before loading: of each pair of programs from bpf/hooks.h, keeps the kind that is in use. */
void hooks__choose_programs(const struct hooks *hooks, struct bpf_object *object);

/*
 * Call it for every hook that cannot be attached, with the error message saying why. It tells the
 * user once what is not recorded without @function, and puts that in the host facts.
 */
void hooks__report_missing(struct hooks *hooks, const struct kernel_function *function);

/* Whether those on verbs are fentry programs, on a kernel that does not preempt such programs. */
bool hooks__are_unpreempted_fentry(const struct hooks *hooks);

/* The host facts "hooks" and, if anything is missing, "unhooked". A new reference. */
json_t *hooks__facts(const struct hooks *hooks);

/* The map of that name, borrowed, or NULL. */
struct bpf_map *hooks__map(const struct hooks *hooks, const char *name);

/* Valid until the hooks are closed. */
struct capture_control *hooks__control(const struct hooks *hooks);

/* A stream of one struct thread_sample for each followed thread, to be closed. Or NULL. */
FILE *hooks__list_threads(struct hooks *hooks);

/* The send doorbells since the hooks were opened. */
uint64_t hooks__doorbells(const struct hooks *hooks);

/* The hits that the kernel has skipped since the last call. */
uint64_t hooks__take_skips(struct hooks *hooks);
