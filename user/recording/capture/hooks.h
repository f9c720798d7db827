/* Loads the capture's BPF object and attaches it to the RDMA modules, whenever they are there. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bpf_map;
struct hooks;

/*
 * Uses fentry and fexit for each module where they load, unless @kprobes. Attaching is slow, so a
 * thread goes on with it until hooks__await(); the maps can be used meanwhile.
 */
int hooks__open(struct hooks **hooks, bool kprobes);
int hooks__await(struct hooks *hooks);
void hooks__close(struct hooks *hooks);

/* Hooks the module @name, which has just been loaded, if it is one of ours: says whether. */
bool hooks__module_loaded(struct hooks *hooks, const char *name);

bool hooks__use_fentry(const struct hooks *hooks, const char *module);

/* The map of that name, borrowed, or NULL. */
struct bpf_map *hooks__map(const struct hooks *hooks, const char *name);

/* Since the hooks were opened: the send doorbells, and the hits that the kernel skipped. */
uint64_t hooks__doorbells(const struct hooks *hooks);
uint64_t hooks__misses(const struct hooks *hooks);
