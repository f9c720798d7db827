/* The user-space half of bpf/capture_site.h: it unwinds a new site, and teaches BPF its place. */
#pragma once

#include "recording/stacks/unwind.h"
#include "site_records.h"

struct creation_sites;

/* @sets is the memory of the BPF map "place_sets". */
struct creation_sites *creation_sites__new(struct place_set *sets, struct unwinder *unwinder);
void creation_sites__free(struct creation_sites *sites);

/* A new note "call_site" for the call that follows @record, or NULL. @pid is 0 if it is unknown. */
json_t *creation_sites__take(struct creation_sites *sites, uint32_t pid,
			     const struct ring_site *record);

/* The commands that make an object. */
struct creating_commands creating_commands__list(void);
