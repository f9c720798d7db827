/*
 * Chooses the value that a fix proposes. The kernel accepts many that do not work, such as any
 * LID or an empty entry of a table, so the port's own facts come first and no address is made up.
 */
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "verbs/abi.h"

/* Where only the user knows the value: what to say, and what stands in for it in a replay. */
static const struct {
	const char *name; /* the last part of a field's */
	const char *value;
	const char *stand_in; /* NULL for the value that the kernel accepts */
} unknowable[] = {
	{ "dlid", "the LID of the peer's port", "local" },
	{ "lid", "the multicast group's LID" },
	{ "dest_qp_num", "the number of the peer's QP" },
	{ "qkey", "the Q_Key that the peer uses" },
	{ "rq_psn", "the peer's sq_psn, which must fit in 24 bits" },
	{ "qp_state", "the state that the QP should go to" },
	/* The rest only if the recording does not have the port's facts. */
	{ "path_mtu", "the port's active_mtu, which ibv_query_port() gives", "1024" },
	{ "sgid_index", "the index of a GID that the port has", "gid(any)" },
};

/* The port that the call or its QP names, or failing that the first that is active. Or NULL. */
static const struct port *find_port(const struct event *call)
{
	const struct device *device = host__device(call->host, call->device);
	uint64_t number = event__arg_number(call, "port_num", event__recall(call, "port_num", 0));
	const struct port *named = device__port(device, (int64_t)number);

	if (named || !device)
		return named;
	for_each_item(port, device->ports)
		if (!strcmp(port->state, "ACTIVE"))
			return port;
	return NULL;
}

/* Gives the port's own value for @field, if it has one. */
static bool ask_port(const struct event *call, const struct field *field, uint64_t *value)
{
	const struct port *port = find_port(call);

	if (!port)
		return false;
	if (!strcmp(field__last_name(field), "port_num") && !g_str_has_prefix(field->name, "alt_"))
		*value = (uint64_t)port->number;
	else if (port->active_mtu >= 256 && field->constants == &mtus)
		*value = IBV_MTU_256 + (uint64_t)g_bit_nth_msf(port->active_mtu / 256, -1);
	else if (port->gids.count && event__is(call, "query_gid") && !strcmp(field->name, "index"))
		*value = (uint64_t)port->gids.items->index;
	else
		return false;
	return true;
}

/* Adds the edit, and gives the words for it. Sets *@as_given if @value itself is proposed. */
static char *choose(struct hypothesis *hypothesis, const struct event *call,
		    const struct field *field, uint64_t value, bool *as_given)
{
	uint64_t own = 0;
	bool port_has = ask_port(call, field, &own);
	/* The port's own value may be the one that was refused. */
	bool from_port = port_has && own != event__arg_number(call, field->name, ~own);
	g_autofree char *text = NULL;

	/* The tables of P_Keys are not recorded, but they are filled from their first entry. */
	if (g_str_has_suffix(field->name, "pkey_index"))
		from_port = true;
	text = value__text(field, &(struct value){ .number = from_port ? own : value });
	*as_given = false;
	for (size_t i = 0; !port_has && i < G_N_ELEMENTS(unknowable); i++) {
		if (strcmp(field__last_name(field), unknowable[i].name) != 0)
			continue;
		hypothesis__edit(hypothesis, EDIT_ARGUMENT, field->name,
				 unknowable[i].stand_in ?: text);
		return g_strdup_printf("set %s to %s", field->name, unknowable[i].value);
	}
	*as_given = !from_port;
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, field->name, text);
	return g_strdup_printf("%s=%s%s", field->name, text,
			       from_port && field->constants == &mtus ? ", the port's active MTU" :
									"");
}

bool hypothesis__propose(struct hypothesis *hypothesis, const struct evidence *evidence,
			 const struct field *field, uint64_t accepted)
{
	g_autofree char *words = NULL;
	bool as_given;

	g_array_set_size(hypothesis->edits, 0);
	words = choose(hypothesis, evidence->call, field, accepted, &as_given);
	hypothesis->field = field;
	cause__advise(&hypothesis->cause, "%s", words);
	/* Another state would be another call, and its replay would say nothing of this one. */
	if (!strcmp(field->name, "qp_state"))
		g_array_set_size(hypothesis->edits, 0);
	return as_given;
}

void hypothesis__fill(struct hypothesis *hypothesis, const struct evidence *evidence,
		      uint64_t added)
{
	static const char *const names[] = { "port_num", "path_mtu", "ah_attr.port_num",
					     "ah_attr.dlid" };
	bool as_given;

	/* The library passes on no attribute that the mask leaves out, and zero will not do for
	 * these. */
	for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
		const struct field *field = fields__named(evidence->call->verb->args, names[i]);

		if (field && field->needs & added)
			g_free(choose(hypothesis, evidence->call, field, 1, &as_given));
	}
	if (!(added & IBV_QP_AV))
		return;
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.is_global", "1");
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.grh.sgid_index", "gid(any)");
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.grh.dgid", "gid(any)");
}
