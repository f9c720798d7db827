/* Follows each object from its creation, and reports those that only the close of a file ended. */
#include "diagnosis/summary/leaks.h"

#include <infiniband/verbs.h>
#include <inttypes.h>

#include "recording/decode/call_site.h"
#include "recording/decode/decoder.h"
#include "recording/decode/finding.h"
#include "util/json.h"
#include "util/quick_table.h"

#define MOST_EXAMPLES 8

/* An object that no call has destroyed so far. */
struct survivor {
	struct event *creation;
	struct event *refusal;
	uint64_t pinned_bytes;
};

/* Of one recording. */
struct reading {
	struct leaks *leaks;
	const struct filter *filter;
	GHashTable *by_place; /* of all recordings: a verb and its call site -> struct leak */
	GHashTable *survivors; /* by struct object */
	struct quick_table sites; /* see call__site() -> the frames */
	struct quick_table closes; /* a set of seqs */
};

static void free_survivor(void *data)
{
	struct survivor *survivor = data;

	event__unref(survivor->creation);
	event__unref(survivor->refusal);
	g_free(survivor);
}

/*
 * A channel ends with close(), which is not recorded, and a membership ends with its CM id. A
 * kernel consumer's objects are meant to outlive the recording.
 */
static bool makes_object(const struct event *call)
{
	const struct object *object = call->object;

	return object && !call->consumer && object->created_seq == call->seq &&
	       object->kind != OBJECT_COMP_CHANNEL && object->kind != OBJECT_CM_GROUP &&
	       !(call->verb->flags & VERB_INTERNAL);
}

/* Only a region of the program's own memory pins pages, and not if it is paged on demand. */
static uint64_t pinned_by(const struct event *call, uint64_t before)
{
	if (!event__arg_number(call, "addr", 0) || call->object->kind == OBJECT_CM_ID)
		return before;
	return event__arg_number(call, "access", 0) & IBV_ACCESS_ON_DEMAND ?
		       0 :
		       event__arg_number(call, "length", before);
}

static void take_call(struct reading *reading, struct event *call)
{
	struct survivor *survivor = g_hash_table_lookup(reading->survivors, call->object);
	json_t *frames = json__at(call->notes, "call_site");
	uint64_t site = call__site(call);

	if (site && frames)
		quick_table__put(&reading->sites, site, json_incref(frames));
	if (makes_object(call) && filter__matches(reading->filter, call)) {
		survivor = g_new(struct survivor, 1);
		*survivor = (struct survivor){ event__ref(call), NULL, pinned_by(call, 0) };
		g_hash_table_replace(reading->survivors, call->object, survivor);
		reading->leaks->created++;
	} else if (survivor && call->verb->flags & VERB_DESTROYS) {
		if (!call->failed)
			g_hash_table_remove(reading->survivors, call->object);
		else if (!survivor->refusal)
			survivor->refusal = event__ref(call);
	} else if (survivor && survivor->pinned_bytes && !call->failed &&
		   event__is(call, "rereg_mr")) {
		survivor->pinned_bytes = pinned_by(call, survivor->pinned_bytes);
	}
}

static struct leak *leak_of(struct reading *reading, const struct event *creation)
{
	json_t *frames = json__at(creation->notes, "call_site") ?:
				 quick_table__get(&reading->sites, call__site(creation));
	g_autofree char *site = call_site__key(frames);
	g_autofree char *key = g_strconcat(creation->verb->name, " ", site, NULL);
	struct leak *leak = g_hash_table_lookup(reading->by_place, key);

	if (leak)
		return leak;
	leak = g_new0(struct leak, 1);
	leak->finding = finding__new(creation, "leak", "");
	leak->verb = creation->verb->name;
	leak->kind = creation->object->kind;
	leak->examples = g_ptr_array_new_with_free_func((GDestroyNotify)object__unref);
	finding__tie(leak->finding, creation);
	json__put(leak->finding->notes, "call_site", json_incref(frames));
	g_ptr_array_add(reading->leaks->list, leak);
	g_hash_table_insert(reading->by_place, g_steal_pointer(&key), leak);
	return leak;
}

static void count(struct reading *reading, const struct survivor *survivor)
{
	struct object *object = survivor->creation->object;
	struct leak *leak;

	/* Its handle was given out again, so it had been destroyed unseen. */
	if (object->destroyed_seq && !quick_table__get(&reading->closes, object->destroyed_seq))
		return;
	leak = leak_of(reading, survivor->creation);
	leak->count++;
	leak->still_open += !object->destroyed_seq;
	leak->pinned_bytes += survivor->pinned_bytes;
	if (leak->finding->mark != survivor->creation->mark)
		leak->finding->mark = NULL;
	if (leak->examples->len < MOST_EXAMPLES)
		g_ptr_array_add(leak->examples, object__ref(object));
	if (!leak->refusal && survivor->refusal)
		leak->refusal = event__ref(survivor->refusal);
}

static gint by_age(gconstpointer a, gconstpointer b)
{
	uint64_t left = ((const struct survivor *)a)->creation->seq;
	uint64_t right = ((const struct survivor *)b)->creation->seq;

	return (left > right) - (left < right);
}

static int read_one(struct leaks *leaks, const struct filter *filter, GHashTable *by_place,
		    const char *path)
{
	g_autoptr(GHashTable) survivors = g_hash_table_new_full(NULL, NULL, NULL, free_survivor);
	struct reading reading = { leaks,
				   filter,
				   by_place,
				   survivors,
				   quick_table__make(json__drop),
				   quick_table__make(NULL) };
	g_autoptr(GList) oldest_first = NULL;
	decoder_autoptr *decoder = NULL;
	int status = decoder__open(&decoder, path);

	for (struct event *event; status >= 0 && (status = decoder__next(decoder, &event)) > 0;
	     event__unref(event)) {
		leaks->has_gaps |= event->kind == EVENT_LOST &&
				   !json__is_text(event->notes, "reason", "outlived");
		if (event->call.route == ROUTE_CLOSE)
			quick_table__put(&reading.closes, event->seq, leaks);
		else if (event->verb)
			take_call(&reading, event);
	}
	oldest_first = g_list_sort(g_hash_table_get_values(survivors), by_age);
	for (const GList *link = oldest_first; link; link = link->next)
		count(&reading, link->data);
	quick_table__free(&reading.closes);
	quick_table__free(&reading.sites);
	return status;
}

static void find_cause(const struct leak *leak, struct cause *cause)
{
	const char *them = leak->count == 1 ? "it" : "them";
	const struct event *refusal = leak->refusal;

	cause->certainty = CERTAINTY_OBSERVED;
	if (refusal)
		cause__set(cause, "destroy_refused", "%s of %s failed with %s (call %" PRIu64 ")",
			   refusal->verb->name, refusal->object->name,
			   errno__name(refusal->call.err), refusal->seq);
	else
		cause__set(cause, "never_destroyed", "No recorded call destroys %s", them);
	if (leak->still_open == leak->count)
		cause__append(cause, "; the device was still open when the recording ended");
	else if (leak->still_open)
		cause__append(cause,
			      "; the device of %" PRIu64 " was still open when the recording ended",
			      leak->still_open);
	else
		cause__append(cause, "; the kernel freed %s when the device was closed", them);
}

static void describe(const struct leak *leak)
{
	g_autofree char *kind = g_ascii_strup(object_kind__prefix(leak->kind), -1);
	g_autoptr(GString) text = g_string_new(NULL);
	json_t *notes = leak->finding->notes;

	g_string_printf(text, "%" PRIu64 " %s%s from %s never destroyed", leak->count, kind,
			leak->count == 1 ? "" : "s", leak->verb);
	if (leak->pinned_bytes)
		g_string_append_printf(text, ", %" PRIu64 " bytes pinned", leak->pinned_bytes);
	json__put(notes, "text", json_string(text->str));
	json__put(notes, "object_kind", json_string(object_kind__prefix(leak->kind)));
	json__put(notes, "count", json_integer((json_int_t)leak->count));
	json__put(notes, "still_open", json_integer((json_int_t)leak->still_open));
	json__put(notes, "pinned_bytes", json_integer((json_int_t)leak->pinned_bytes));
	for_each_pointer(const struct object, object, leak->examples)
		json__append(notes, "objects", json_string(object->name));
	find_cause(leak, &event__diagnosis(leak->finding)->cause);
}

static gint by_weight(gconstpointer a, gconstpointer b)
{
	const struct leak *left = *(struct leak *const *)a, *right = *(struct leak *const *)b;

	if (left->pinned_bytes != right->pinned_bytes)
		return left->pinned_bytes > right->pinned_bytes ? -1 : 1;
	return (left->count < right->count) - (left->count > right->count);
}

static void free_leak(void *data)
{
	struct leak *leak = data;

	event__unref(leak->finding);
	event__unref(leak->refusal);
	g_ptr_array_unref(leak->examples);
	g_free(leak);
}

int leaks__read(struct leaks *leaks, const char *const *paths, const struct filter *filter)
{
	g_autoptr(GHashTable) by_place =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	int err = 0;

	*leaks = (struct leaks){ g_ptr_array_new_with_free_func(free_leak) };
	for (; *paths && !err; paths++)
		err = read_one(leaks, filter, by_place, *paths);
	for_each_pointer(const struct leak, leak, leaks->list)
		describe(leak);
	g_ptr_array_sort(leaks->list, by_weight);
	return err;
}

void leaks__clear(struct leaks *leaks)
{
	g_clear_pointer(&leaks->list, g_ptr_array_unref);
}
