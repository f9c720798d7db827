/*
 * Remembers which files processes have mapped for execution. A program often exits before its
 * failed call is read from the ring, and /proc has nothing on it then.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "context_records.h"

struct mapped_file {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	uint64_t inode;
	uint64_t time; /* CLOCK_MONOTONIC; 0 if it was found in /proc */
	char path[];
};

struct mappings;

struct mappings *mappings__new(void);
void mappings__free(struct mappings *mappings);

void mappings__take_code(struct mappings *mappings, const struct ring_code *record, size_t size);
void mappings__take_fork(struct mappings *mappings, const struct ring_fork *record);
void mappings__note_exit(struct mappings *mappings, uint32_t pid, uint64_t time);

/* The ring has dropped records, which may have been of mappings. */
void mappings__note_loss(struct mappings *mappings);

/* Reads what @pid, which was running before it was followed, has mapped so far. */
void mappings__read_running(struct mappings *mappings, uint32_t pid);

/* Drops the processes that exited before @time. */
void mappings__forget(struct mappings *mappings, uint64_t time);

/* What @pid had at @address at @time, valid until the next mappings__forget(), or NULL. */
const struct mapped_file *mappings__find(struct mappings *mappings, uint32_t pid, uint64_t address,
					 uint64_t time);

enum presence {
	NOT_MAPPED,
	MAPPED,
	MAYBE_MAPPED, /* records were lost */
};

/* Whether @pid ever mapped a file whose name starts with @prefix, or @inherited one from a parent.
 */
enum presence mappings__has_file(struct mappings *mappings, uint32_t pid, bool inherited,
				 const char *prefix);

/* The parent of @pid for a @depth of 0 and so on, with the time when it forked. False if unknown.
 */
bool mappings__ancestor(struct mappings *mappings, uint32_t pid, int depth, uint32_t *ancestor,
			uint64_t *forked);

/*
 * The path of any file that a running process has mapped at @address, or NULL. The caller frees it.
 */
char *mappings__live_path(uint32_t pid, uint64_t address);
