/* Looks verbs and their fields up in the table. */
#include "verbs/verb.h"

#include <errno.h>
#include <string.h>

#include "util/error.h"
#include "util/text.h"
#include "verbs/table.h"

static const struct verb *const families[] = {
	device_verbs,  memory_verbs, cq_verbs,	     qp_verbs, srq_verbs,
	address_verbs, work_verbs,   steering_verbs, cm_verbs,
};

const char *object_kind__prefix(enum object_kind kind)
{
	static const char *const prefixes[OBJECT_KIND_COUNT] = {
		[OBJECT_NONE] = "object",    [OBJECT_PD] = "pd",
		[OBJECT_MR] = "mr",	     [OBJECT_MW] = "mw",
		[OBJECT_CQ] = "cq",	     [OBJECT_COMP_CHANNEL] = "channel",
		[OBJECT_QP] = "qp",	     [OBJECT_SRQ] = "srq",
		[OBJECT_XRCD] = "xrcd",	     [OBJECT_AH] = "ah",
		[OBJECT_WQ] = "wq",	     [OBJECT_IND_TABLE] = "table",
		[OBJECT_FLOW] = "flow",	     [OBJECT_FLOW_ACTION] = "action",
		[OBJECT_DM] = "dm",	     [OBJECT_COUNTERS] = "counters",
		[OBJECT_CM_ID] = "id",	     [OBJECT_CM_GROUP] = "group",
		[OBJECT_COMP_CNTR] = "cntr", [OBJECT_DMAH] = "dmah",
		[OBJECT_VENDOR] = "obj",
	};

	return prefixes[kind];
}

const struct verb *verb__next(const struct verb *verb)
{
	if (!verb)
		return families[0];
	if (verb[1].name)
		return verb + 1;
	for (size_t i = 0; i + 1 < G_N_ELEMENTS(families); i++)
		for (const struct verb *member = families[i]; member->name; member++)
			if (member == verb)
				return families[i + 1];
	return NULL;
}

const struct verb *verb__named(const char *name)
{
	static GHashTable *by_name;

	if (g_once_init_enter(&by_name)) {
		GHashTable *table = g_hash_table_new(g_str_hash, g_str_equal);

		for_each_verb(verb)
			g_hash_table_insert(table, (char *)verb->name, (void *)verb);
		g_once_init_leave(&by_name, table);
	}
	return g_hash_table_lookup(by_name, name);
}

int verb__parse(const char *name, const struct verb **verb)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);
	struct suggestion suggestion = { .word = lower };
	g_autofree char *hint = NULL;

	if (g_str_has_prefix(lower, "ibv_"))
		suggestion.word += strlen("ibv_");
	/* ibv_create_qp_ex() and its kin issue the same verb as the plain function. */
	if (g_str_has_suffix(lower, "_ex"))
		lower[strlen(lower) - strlen("_ex")] = '\0';
	*verb = verb__named(suggestion.word);
	if (*verb)
		return 0;
	for_each_verb(known)
		suggestion__offer(&suggestion, known->name);
	for_each_verb(known)
		if (known->flags & VERB_CM && !strcmp(known->name + strlen("rdma_"), lower))
			suggestion.best = known->name;
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "unknown verb '%s'%s", name, hint);
}

enum object_kind verb__creates(const struct verb *verb)
{
	return verb->reply ? verb->reply->object : OBJECT_NONE;
}

const char *field__last_name(const struct field *field)
{
	const char *dot = strrchr(field->name, '.');

	return dot ? dot + 1 : field->name;
}

const struct field *fields__named(const struct field *list, const char *name)
{
	/* Readers ask for the same few literals at every call of a recording. */
	static __thread struct {
		const struct field *list, *field;
	} recent[251];
	size_t slot = ((uintptr_t)name ^ (uintptr_t)list) % G_N_ELEMENTS(recent);

	if (list && recent[slot].list == list && !strcmp(recent[slot].field->name, name))
		return recent[slot].field;
	for_each_field(field, list) {
		if (*field->name == *name && !strcmp(field->name, name)) {
			recent[slot].list = list;
			recent[slot].field = field;
			return field;
		}
	}
	return NULL;
}

int fields__parse(const struct verb *verb, const struct field *list, const char *name,
		  const struct field **field)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);
	struct suggestion suggestion = { .word = lower };
	g_autofree char *hint = NULL;

	*field = fields__named(list, lower);
	if (*field)
		return 0;
	for_each_field(known, list)
		suggestion__offer(&suggestion, known->name);
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "unknown field '%s' for %s%s", name, verb->name, hint);
}
