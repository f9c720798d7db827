/* Learns where each place keeps its return addresses, so that later creations need no stack. */
#include "recording/stacks/creation_sites.h"

#include <rdma/rdma_user_cm.h>

#include "util/json.h"
#include "verbs/verb.h"

#define MOST_REMEMBERED 4096

struct creation_sites {
	struct place_set *sets;
	struct unwinder *unwinder;
	/* A burst of stacks arrives before the first has been unwound: see hash_of(). */
	GHashTable *unwound;
	struct ring_stack stack; /* zero beyond what a struct ring_site has */
};

struct creation_sites *creation_sites__new(struct place_set *sets, struct unwinder *unwinder)
{
	struct creation_sites *sites = g_new0(struct creation_sites, 1);

	sites->sets = sets;
	sites->unwinder = unwinder;
	sites->unwound = g_hash_table_new_full(NULL, NULL, NULL, json__drop);
	return sites;
}

void creation_sites__free(struct creation_sites *sites)
{
	g_hash_table_unref(sites->unwound);
	g_free(sites);
}

/* Stands for the place and the return addresses that @state points to. */
static void *hash_of(const struct ring_site *record, const struct place_state *state)
{
	uint64_t hash = record->place, word;

	for (int i = 0; i < SITE_FRAMES && state->offsets[i]; i++) {
		uint64_t at = record->sp + state->offsets[i] - record->address;

		memcpy(&word, record->bytes + MIN(at, sizeof(record->bytes) - sizeof(word)),
		       sizeof(word));
		hash = site__mix(hash, word);
	}
	return GSIZE_TO_POINTER(hash);
}

/* Sets @found to where the frames' return addresses lie, as far as that is known. */
static json_t *unwind(struct creation_sites *sites, uint32_t pid, const struct ring_site *record,
		      struct place_state *found)
{
	json_t *frames;

	sites->stack.header = record->header;
	sites->stack.address = record->address;
	memcpy(sites->stack.registers, record->registers, sizeof(record->registers));
	memcpy(sites->stack.bytes, record->bytes, sizeof(record->bytes));
	frames = pid ? unwinder__call_site(sites->unwinder, pid, &sites->stack, NULL) : NULL;
	for (size_t i = 0; i < MIN(json_array_size(frames), SITE_FRAMES); i++) {
		uint64_t slot = unwinder__return_slot(sites->unwinder, i);

		if (slot <= record->sp)
			break;
		found->offsets[i] = slot - record->sp;
	}
	return frames;
}

/* An older place gives way. Its program then sends a stack again, and so teaches it anew. */
static void learn(struct place_set *set, const struct place_state *state)
{
	struct place_state *way = place_set__find(set, 0) ?: &set->ways[g_random_boolean()];

	__atomic_store_n(&way->place, 0, __ATOMIC_SEQ_CST);
	memcpy(way->offsets, state->offsets, sizeof(way->offsets));
	__atomic_store_n(&way->place, state->place, __ATOMIC_RELEASE);
}

json_t *creation_sites__take(struct creation_sites *sites, uint32_t pid,
			     const struct ring_site *record)
{
	struct place_set *set = &sites->sets[record->place % PLACE_SETS];
	struct place_state found = { record->place };
	const struct place_state *known = place_set__find(set, record->place);
	json_t *frames = known ? g_hash_table_lookup(sites->unwound, hash_of(record, known)) : NULL;
	size_t count = 0;

	if (frames)
		return json_incref(frames);
	frames = unwind(sites, pid, record, &found);
	if (!known)
		learn(set, known = &found);
	/* Another path may end at the same depth. Its frames count only where BPF looks. */
	while (count < SITE_FRAMES && found.offsets[count] &&
	       found.offsets[count] == known->offsets[count])
		count++;
	while (json_array_size(frames) > count)
		json_array_remove(frames, count);
	if (!count) {
		json_decref(frames);
		return NULL;
	}
	if (g_hash_table_size(sites->unwound) == MOST_REMEMBERED)
		g_hash_table_remove_all(sites->unwound);
	g_hash_table_insert(sites->unwound, hash_of(record, known), json_incref(frames));
	return frames;
}

struct creating_commands creating_commands__list(void)
{
	/* A connection request brings a new id. */
	struct creating_commands list = { .cm = 1 << RDMA_USER_CM_CMD_GET_EVENT, .vendors = true };

	for_each_verb(verb) {
		for (enum form form = 0; verb__creates(verb) && form < FORM_COUNT; form++) {
			uint32_t command = verb->forms[form].command;

			if (verb->forms[form].route == ROUTE_CM)
				list.cm |= 1ULL << command % 64;
			else if (verb->forms[form].route == ROUTE_WRITE)
				list.writes |= 1ULL << command % 64;
			else if (verb->forms[form].route == ROUTE_IOCTL)
				list.methods[(command >> 16) % CREATING_OBJECTS] |= 1
										    << command % 16;
		}
	}
	return list;
}
