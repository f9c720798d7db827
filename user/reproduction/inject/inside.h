/* The module's view of what verbs allocate: the stacks that did so, and what is not yet freed. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "inject_rules.h"

/* A kernel stack that leads to an allocation or a firmware command. */
struct site {
	enum step_kind kind;
	char *step; /* the allocator, or the command's name */
	char **frames; /* "function+0x1f/0x80 [module]", from the step's caller to the verb's entry
			*/
	char *function,
		*module; /* of the first frame in a module, if any is; @module may be NULL */
	bool is_direct; /* that function took the step itself, and not through a helper */
};

/* What is left of the memory that one site allocated. */
struct leak {
	const struct site *site;
	unsigned blocks;
	uint64_t bytes; /* 0 if unknown */
	GArray *times; /* when each was allocated, by clock__now() */
};

/* The user accepts that a fault may crash this machine. */
extern bool inside__may_crash;
#define MAY_CRASH_OPTION                                                                \
	{                                                                               \
		0, "may-crash", NULL, "allow faults inside the kernel outside a guest", \
			.flag = &inside__may_crash                                      \
	}

/* Whether this is a guest of verbtrace-vm, whose kernel may be crashed without asking. */
bool inside__is_guest(void);

/* Fails unless the user has accepted the risk, or this is a guest. */
int inside__check_consent(void);

struct inside;

/* Loads the module and has it probe the allocators, until inside__close(), which takes NULL too. */
int inside__open(struct inside **result);
void inside__close(struct inside *inside);

/* The site that the module gave this @number. It is never NULL, and lives as long as @inside. */
const struct site *inside__site(struct inside *inside, enum step_kind kind, uint32_t number);

/* A struct leak for each site with blocks from the time @since on, the most bytes first. */
int inside__unfreed(struct inside *inside, uint64_t since, GArray **leaks);

/* Reads the module's description. The caller frees the result with site__free(). */
struct site *site__parse(enum step_kind kind, const struct inside_site *description);
void site__free(void *data);

/* Whether its stack has a function or a module of this @name. */
bool site__is_within(const struct site *site, const char *name);

/* "vmalloc_user in rxe_queue_init". The caller frees it. */
char *site__describe(const struct site *site);

/* Its functions from the innermost, as "a < b < c". The caller frees it. */
char *site__callers(const struct site *site);

void site__write(const struct site *site, json_t *json);

/* "2 blocks (8192 bytes) from vmalloc_user in rxe_queue_init". The caller frees it. */
char *leak__describe(const struct leak *leak);
