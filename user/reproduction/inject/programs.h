/* The injector's BPF programs: loads and attaches those that the rules need. */
#pragma once

#include "inject_rules.h"
#include "recording/capture/instrument.h"

/* Groups of programs. */
enum hook_group {
	HOOK_UVERBS = 1 << 0,
	HOOK_CM = 1 << 1,
	HOOK_MMAP = 1 << 2,
	HOOK_MODULE = 1 << 3,
	HOOK_LSM = 1 << 4,
	HOOK_LSM_OPEN = 1 << 5,
	HOOK_REPLIES = 1 << 6, /* no program, but the permission to write to user memory */
	HOOK_STEPS = 1 << 7, /* no program: the steps inside every call are watched */
	HOOK_CONSUMERS =
		1 << 8, /* no program: the module's questions on kernel consumers are answered */
};

struct programs;

unsigned programs__needed(const struct inject_rule *rule);
unsigned programs__needed_for_steps(void);

/* @groups must cover every rule that is later given. The programs are tied to @capture. */
int programs__open(struct programs **programs, struct capture *capture, unsigned groups);

/* Faults begin here, and the rules' counts start from zero. */
void programs__start(struct programs *programs, const struct inject_rule *rules, size_t count);

/* Ends the faults, and gives the counts of each rule. */
void programs__stop(struct programs *programs, struct inject_counts *counts);

void programs__close(struct programs *programs);
