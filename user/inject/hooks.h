/* The injector's BPF programs: loads those that the rules need, and attaches them for a run. */
#pragma once

#include "capture/instrument.h"
#include "inject_rules.h"

/* Groups of programs. */
enum hook {
	HOOK_UVERBS = 1 << 0,
	HOOK_CM = 1 << 1,
	HOOK_MMAP = 1 << 2,
	HOOK_MODULE = 1 << 3,
	HOOK_LSM = 1 << 4,
	HOOK_LSM_OPEN = 1 << 5,
	HOOK_REPLIES = 1 << 6, /* no program, but the permission to write to user memory */
};

struct hooks;

unsigned hooks__needed(const struct inject_rule *rule);

/* @groups must cover every rule that is later attached. They are tied to @capture. */
int hooks__load(struct hooks **hooks, struct capture *capture, unsigned groups);

/* Faults begin here, and the rules' counts start from zero. */
int hooks__attach(struct hooks *hooks, const struct inject_rule *rules, size_t count);

/* Ends the faults, and gives a count for each attached rule. */
void hooks__detach(struct hooks *hooks, struct inject_counts *counts);

void hooks__free(struct hooks *hooks);
