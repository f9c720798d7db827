/* Hypotheses on the objects that a call names: one that does not exist, or is still in use. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "util/json.h"

#define MOST_USERS_NAMED 8

bool object__is_same(const struct object *a, const struct object *b)
{
	return a && b && !strcmp(a->name, b->name);
}

static bool was_made_from(const struct object *user, const struct object *used)
{
	const struct event *creation =
		user->created_seq && user->history->len ? user->history->pdata[0] : NULL;

	for (size_t i = 0; creation && i < creation->use_count; i++)
		if (object__is_same(creation->uses[i].object, used))
			return true;
	return false;
}

static void destroy_first(struct hypothesis *hypothesis, const struct object *object)
{
	for_each_verb(verb) {
		if (verb->flags & VERB_DESTROYS && verb->args->object == object->kind) {
			g_autofree char *line = g_strdup_printf("%s %s=%s", verb->name,
								verb->args->name, object->name);

			hypothesis__edit(hypothesis, EDIT_PRECEDE, NULL, line);
			return;
		}
	}
}

static void on_busy(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct object *busy = evidence->call->object;
	g_autoptr(GPtrArray) users = g_ptr_array_new();
	g_autoptr(GString) names = g_string_new(NULL);
	struct hypothesis *hypothesis;

	if (evidence->call->call.err != EBUSY || !busy ||
	    !(evidence->call->verb->flags & VERB_DESTROYS))
		return;
	for (guint i = 0; i < evidence->live->len; i++)
		if (was_made_from(evidence->live->pdata[i], busy))
			g_ptr_array_add(users, evidence->live->pdata[i]);
	for (guint i = 0; i < MIN(users->len, MOST_USERS_NAMED); i++)
		g_string_append_printf(names, "%s%s", i ? ", " : "",
				       ((struct object *)users->pdata[i])->name);
	if (users->len > MOST_USERS_NAMED)
		g_string_append_printf(names, " and %u more", users->len - MOST_USERS_NAMED);
	if (!users->len)
		return;
	hypothesis =
		hypothesis__add(hypotheses, true, "%s is still used by %s", busy->name, names->str);
	hypothesis__advise(hypothesis, "destroy %s first", names->str);
	for (guint i = users->len; i > 0; i--)
		destroy_first(hypothesis, users->pdata[i - 1]);
}

/* The group that @earlier attached to or detached from, as a scenario names it, or NULL. */
static char *group_of(const struct event *earlier, const char *verb)
{
	const struct field *field =
		event__is(earlier, verb) ? fields__named(earlier->verb->args, "gid") : NULL;
	g_autofree char *text = NULL;
	struct value gid;

	if (!event__arg(earlier, field, &gid))
		return NULL;
	text = value__text(field, &gid);
	return g_strdup_printf("gid=%s lid=%" PRIu64, text, event__arg_number(earlier, "lid", 0));
}

static void on_attached(GPtrArray *hypotheses, const struct event *call)
{
	g_autoptr(GHashTable) groups = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct hypothesis *hypothesis;
	GHashTableIter iter;
	void *group;

	for (guint i = 0; call->history && i < call->history->len; i++) {
		g_autofree char *left = group_of(call->history->pdata[i], "detach_mcast");
		char *joined = group_of(call->history->pdata[i], "attach_mcast");

		if (joined)
			g_hash_table_add(groups, joined);
		if (left)
			g_hash_table_remove(groups, left);
	}
	if (!g_hash_table_size(groups))
		return;
	hypothesis = hypothesis__add(hypotheses, true, "%s is still attached to a multicast group",
				     call->object->name);
	hypothesis__advise(hypothesis, "call detach_mcast first, for each group in its history");
	g_hash_table_iter_init(&iter, groups);
	while (g_hash_table_iter_next(&iter, &group, NULL)) {
		g_autofree char *line =
			g_strdup_printf("detach_mcast qp=%s %s", call->object->name, (char *)group);

		hypothesis__edit(hypothesis, EDIT_PRECEDE, NULL, line);
	}
}

/* The decoder leaves a handle unnamed only if it has seen every object of that file made. */
static void on_unknown_handle(GPtrArray *hypotheses, const struct event *call)
{
	const char *origin = json__text(call->notes, "origin.function", NULL);
	struct value handle;

	if (origin ? !g_str_has_prefix(origin, "lookup_get_") : call->call.err != ENOENT)
		return;
	for_each_field(field, call->verb->args) {
		if (field->type != FIELD_OBJECT || !event__arg(call, field, &handle) ||
		    event__object_in(call, field))
			continue;
		hypothesis__advise(
			hypothesis__add(
				hypotheses, true,
				"%s has the handle %" PRIu64 ", and this context has no such %s",
				field->name, handle.number, object_kind__prefix(field->object)),
			"check that it was made on the same ibv_context, and has not been destroyed");
	}
}

void hypotheses__on_objects(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct event *call = evidence->call;

	on_busy(hypotheses, evidence);
	if (call->call.err == EBUSY && call->object && event__is(call, "destroy_qp"))
		on_attached(hypotheses, call);
	if (call->call.route != ROUTE_LIBRARY && !(call->verb->flags & VERB_CM))
		on_unknown_handle(hypotheses, call);
}
