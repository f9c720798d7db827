/* Hypotheses on the objects that a call names: one that does not exist, or is still in use. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "util/each.h"
#include "verbs/abi.h"

#define MOST_USERS_NAMED 8

static bool uses(const struct event *call, const struct object *object)
{
	for (size_t i = 0; i < call->use_count; i++)
		if (call->uses[i].object == object)
			return true;
	return false;
}

/* The decoder leaves a handle unnamed only if it has seen every object of that file made. */
static bool names_nothing(const struct event *call, const struct field *field, struct value *handle)
{
	return field->type == FIELD_OBJECT && !(call->verb->flags & VERB_CM) &&
	       event__arg(call, field, handle) && !event__object_in(call, field);
}

/* With a NULL @object: whether any object could be related, which spares a look at them all. */
static bool is_related(const struct object *object, const struct event *call)
{
	struct value handle;

	if (call->object && call->verb->flags & VERB_DESTROYS && !(call->verb->flags & VERB_CM))
		return !object || uses(object->history->pdata[0], call->object) ||
		       call__may_have_window(call, object->history->pdata[0]);
	if (call->call.err == EADDRINUSE || call->call.err == EADDRNOTAVAIL)
		return !object || object->kind == OBJECT_CM_ID;
	for_each_field(field, call->verb->args)
		if (names_nothing(call, field, &handle) &&
		    (!object || object->handle == handle.number))
			return true;
	return false;
}

GPtrArray *related_calls__find(const struct decoder *decoder, const struct event *call)
{
	g_autoptr(GPtrArray) live =
		call->verb && is_related(NULL, call) ? decoder__live_objects(decoder) : NULL;
	GPtrArray *related = events__new();

	for_each_pointer(const struct object, object, live) {
		if (object == call->object || !object->history->len || !is_related(object, call))
			continue;
		for (guint j = 0; j < (object->kind == OBJECT_CM_ID ? object->history->len : 1);
		     j++)
			g_ptr_array_add(related, event__ref(object->history->pdata[j]));
	}
	return related;
}

static void destroy_first(const struct evidence *evidence, const struct object *object)
{
	for_each_verb(verb) {
		if (verb->flags & VERB_DESTROYS && verb->args->object == object->kind) {
			evidence__edit(evidence, EDIT_PRECEDE, NULL, "%s %s=%s", verb->name,
				       verb->args->name, object->name);
			return;
		}
	}
}

/* A bind is a work request and is not recorded, so any window of the region's PD may be the one. */
static void blame_windows(const struct evidence *evidence, const char *windows)
{
	bool one = evidence->related->len == 1;

	hypothesis__add(
		evidence, BY_FACTS, "window_bound",
		"%s cannot be deregistered while a memory window is bound to it. Binds are not recorded, but %s of its PD: %s",
		evidence->call->object->name,
		one ? "this is the only window" : "these are the windows", windows);
	evidence__advise(evidence, "first call dealloc_mw on %s%s, or unbind it",
			 one ? "" : "whichever is bound of ", windows);
}

static void on_busy(const struct evidence *evidence)
{
	const struct object *busy = evidence->call->object;
	const GPtrArray *users = evidence->related;
	g_autoptr(GString) names = g_string_new(NULL);

	if (!busy || !users->len || !(evidence->call->verb->flags & VERB_DESTROYS))
		return;

	for (guint i = 0; i < MIN(users->len, MOST_USERS_NAMED); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "",
				       ((struct event *)users->pdata[i])->object->name);
	if (users->len > MOST_USERS_NAMED)
		g_string_append_printf(names, " and %u more", users->len - MOST_USERS_NAMED);

	if (busy->kind == OBJECT_MR) {
		blame_windows(evidence, names->str);
	} else {
		/* The core refuses with EBUSY. A driver's other errno may have another reason. */
		hypothesis__add(evidence, evidence->call->call.err == EBUSY ? BY_FACTS : BY_GUESS,
				"object_in_use", "%s is still used by %s", busy->name, names->str);
		evidence__advise(evidence, "destroy %s first", names->str);
	}
	for (guint i = users->len; i > 0; i--)
		destroy_first(evidence, ((struct event *)users->pdata[i - 1])->object);
}

/* The group that @call attaches to or detaches from, as a scenario names it. A new string. */
static char *group_of(const struct event *call)
{
	const struct field *field = fields__named(call->verb->args, "gid");
	struct value gid = { 0 };
	g_autofree char *text = event__arg(call, field, &gid) ? value__text(field, &gid) : NULL;

	return g_strdup_printf("gid=%s lid=%" PRIu64, text ?: "?",
			       event__arg_number(call, "lid", 0));
}

/* A new table from each group that @call's QP is attached to, to the call that attached it. */
static GHashTable *find_groups(const struct event *call)
{
	GHashTable *groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for_each_pointer(struct event, earlier, call->history) {
		g_autofree char *left =
			event__is(earlier, "detach_mcast") ? group_of(earlier) : NULL;

		if (event__is(earlier, "attach_mcast"))
			g_hash_table_insert(groups, group_of(earlier), earlier);
		if (left)
			g_hash_table_remove(groups, left);
	}
	return groups;
}

static void on_attached(const struct evidence *evidence)
{
	g_autoptr(GHashTable) groups = find_groups(evidence->call);
	const char *qp = evidence->call->object->name;
	GHashTableIter iter;
	void *group;

	if (!g_hash_table_size(groups))
		return;
	hypothesis__add(evidence, BY_FACTS, "still_attached",
			"%s is still attached to a multicast group", qp);
	evidence__advise(evidence, "call detach_mcast first, for each group in its history");
	g_hash_table_iter_init(&iter, groups);
	while (g_hash_table_iter_next(&iter, &group, NULL))
		evidence__edit(evidence, EDIT_PRECEDE, NULL, "detach_mcast qp=%s %s", qp,
			       (char *)group);
}

/* The attach of the same QP that @call most likely meant: with its gid, or else the latest. */
static const struct event *find_meant(GHashTable *groups, const struct event *call, bool *same_gid)
{
	const struct event *meant = NULL;
	struct value asked = { 0 }, gid = { 0 };

	event__arg_named(call, "gid", &asked);
	for_each_value(const struct event, attach, groups) {
		*same_gid = event__arg_named(attach, "gid", &gid) &&
			    !memcmp(gid.bytes, asked.bytes, sizeof(union ibv_gid));
		if (*same_gid)
			return attach;
		if (!meant || attach->seq > meant->seq)
			meant = attach;
	}
	return meant;
}

/* ib_uverbs looks for the pair of GID and LID in its own list, before the driver is asked. */
static void on_not_attached(const struct evidence *evidence)
{
	const struct event *call = evidence->call, *left = NULL;
	g_autoptr(GHashTable) groups = find_groups(call);
	g_autofree char *asked = group_of(call), *other = NULL;
	bool same_gid = false;
	const struct event *meant = find_meant(groups, call, &same_gid);

	if (g_hash_table_contains(groups, asked) ||
	    !origin__is_in_module(evidence->origin, "ib_uverbs"))
		return;
	for_each_pointer(const struct event, earlier, call->history) {
		g_autofree char *group =
			event__is(earlier, "detach_mcast") ? group_of(earlier) : NULL;

		left = g_strcmp0(group, asked) ? left : earlier;
	}
	hypothesis__add(evidence, BY_FACTS, "not_attached",
			"%s is not attached to the group with %s", call->object->name, asked);
	if (left) {
		evidence__append(evidence, ": call %" PRIu64 " has already detached it", left->seq);
		evidence__advise(evidence,
				 "detach only once, however often attach_mcast was called");
	} else if (same_gid) {
		unsigned lid = event__arg_number(meant, "lid", 0);

		evidence__append(evidence, ": it was attached with lid=%u", lid);
		evidence__advise(
			evidence,
			"lid=%u, since a detach must repeat the gid and the lid of its attach",
			lid);
		evidence__edit(evidence, EDIT_ARGUMENT, "lid", "%u", lid);
	} else {
		other = meant ? group_of(meant) : NULL;
		evidence__append(evidence, ": %s%s",
				 meant ? "its latest attach_mcast had " :
					 "its history has no attach_mcast that still holds",
				 other ?: "");
		evidence__advise(
			evidence,
			"detach with the QP, the gid and the lid that attach_mcast was given");
	}
}

/* The object with @handle among the related ones: on @call's own context, or else of @kind. */
static const struct object *find_holder(const struct evidence *evidence, uint64_t handle,
					enum object_kind kind)
{
	for_each_pointer(const struct event, creation, evidence->related) {
		const struct object *object = creation->object;

		if (object->handle == handle &&
		    (kind ? object->kind == kind && creation->pid == evidence->call->pid :
			    object->file == evidence->call->call.file))
			return object;
	}
	return NULL;
}

/* Each context numbers its objects from 0, whatever their kinds. A wrong kind gives EINVAL. */
static void on_unknown_handle(const struct evidence *evidence, const struct field *field,
			      uint64_t handle)
{
	const struct object *here = find_holder(evidence, handle, OBJECT_NONE);
	const struct object *meant = find_holder(evidence, handle, field->object);
	int err = evidence->call->call.err;

	if (evidence->origin ? !strstr(evidence->origin->frame.function, "lookup_get_") :
			       err != ENOENT && !(err == EINVAL && meant))
		return;
	hypothesis__add(evidence, BY_FACTS, meant ? "other_context" : "unknown_handle",
			"%s has the handle %" PRIu64 ", and this context has no such %s",
			field->name, handle, object_kind__prefix(field->object));
	if (here)
		evidence__append(evidence, " (here it is %s's)", here->name);
	if (meant)
		evidence__append(evidence,
				 ". That is the handle of %s, which was made on another context",
				 meant->name);
	evidence__advise(
		evidence,
		meant ? "make all the objects of one call on the same ibv_context" :
			"check that it was made on the same ibv_context, and has not been destroyed");
}

void hypotheses__on_objects(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value handle;

	on_busy(evidence);
	if (call->call.err == EBUSY && call->object && event__is(call, "destroy_qp"))
		on_attached(evidence);
	if (call->call.err == EINVAL && call->object && event__is(call, "detach_mcast"))
		on_not_attached(evidence);
	for_each_field(field, call->verb->args)
		if (names_nothing(call, field, &handle))
			on_unknown_handle(evidence, field, handle.number);
}
