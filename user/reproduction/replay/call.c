/* Turns a step's operands into this run's values, and compares its reply with the written one. */
#include "reproduction/replay/call.h"

#include <poll.h>
#include <string.h>

#define DEFAULT_PATIENCE_MS 30000

const struct value *call__value(const struct call *call, const char *field)
{
	static const struct value zero;
	const struct operand *operand = operands__find(call->args, field);

	return operand ? &operand->value : &zero;
}

uint64_t call__number(const struct call *call, const char *field)
{
	return call__value(call, field)->number;
}

void *call__object(const struct call *call, const char *field)
{
	return (void *)(uintptr_t)call__number(call, field);
}

struct binding *call__binding(const struct call *call, const char *field)
{
	const char *name = step__reference(call->step, field);

	return name ? g_hash_table_lookup(call->runner->bindings, name) : NULL;
}

void call__set_reply(struct call *call, const char *field, uint64_t number)
{
	operands__put(call->reply,
		      &(struct operand){ .field = fields__named(call->step->verb->reply, field),
					 .value.number = number });
}

int call__made(struct call *call, void *object)
{
	call->made.object = object;
	return object ? 0 : call__status(-1);
}

int call__status(int status)
{
	return status == -1 ? abs(errno) ?: EIO : abs(status);
}

int64_t call__deadline(const struct call *call)
{
	return g_get_monotonic_time() +
	       (call->runner->options.patience_ms ?: DEFAULT_PATIENCE_MS) * G_TIME_SPAN_MILLISECOND;
}

bool fd__wait(int fd, int64_t deadline)
{
	int64_t left = deadline - g_get_monotonic_time();

	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1,
		    MAX(left, 0) / G_TIME_SPAN_MILLISECOND) > 0;
}

int call__refuse_remote(const char *what)
{
	return fail(
		-EPERM,
		"it would %s a peer that is not its own stand-in on this host (--allow-remote permits that)",
		what);
}

static int resolve_reference(const struct call *call, const struct operand *operand,
			     struct value *value)
{
	const struct binding *binding = g_hash_table_lookup(call->runner->bindings, operand->name);
	bool is_object = operand->field->type == FIELD_OBJECT;

	if (!binding || (is_object && !binding->object))
		return fail(-ESRCH, "it needs %s, which %s", operand->name,
			    binding ? "is gone" : "was not made");
	value->number = is_object ? (uintptr_t)binding->object :
				    binding->properties[operand->property] + operand->value.number;
	return 0;
}

static int resolve(const struct call *call, const struct operand *operand, struct value *value)
{
	unsigned port = step__port_of(call->step, operand->field);
	struct local_devices *local = call->runner->local;
	struct ibv_gid_entry entry = { 0 };
	uint16_t lid = 0;
	int err;

	*value = (struct value){ 0 };
	switch (operand->kind) {
	case OPERAND_REFERENCE:
		return resolve_reference(call, operand, value);
	case OPERAND_GID:
		err = local_devices__find_gid(local, port, operand->gid, &entry);
		if (operand->field->type == FIELD_GID)
			memcpy(value->bytes, &entry.gid, sizeof(entry.gid));
		else
			value->number = entry.gid_index;
		return err;
	case OPERAND_LOCAL:
		if (operand->field->type == FIELD_SOCKADDR)
			return local_devices__find_address(local, operand->gid.family,
							   operand->value.number,
							   (struct sockaddr *)value->bytes);
		err = local_devices__find_lid(local, port, &lid);
		value->number = lid;
		return err;
	default:
		*value = operand->value;
		return 0;
	}
}

int call__prepare(struct call *call)
{
	for_each_operand(operand, call->step->args) {
		struct operand resolved = { .field = operand->field };
		int err = resolve(call, operand, &resolved.value);

		if (err)
			return err;
		g_array_append_val(call->args, resolved);
		if (operand->field->member.size)
			value__store(operand->field, resolved.value, call->attr.bytes);
	}
	return 0;
}

/* False if the library does not hand this field to its caller. */
static bool read_reply(const struct call *call, struct operand *operand)
{
	const struct operand *given = operands__find(call->reply, operand->field->name);

	if (given)
		operand->value = given->value;
	else if (operand->field->member.size)
		operand->value = value__load(operand->field, call->attr.bytes);
	return given || operand->field->member.size;
}

bool call__check_reply(struct call *call, struct step *seen)
{
	const struct field *outcome = verb__outcome_field(call->step->verb);
	bool same = true;

	if (outcome) {
		struct operand operand = { .field = outcome };

		read_reply(call, &operand);
		operands__put(seen->reply, &operand);
		/* With nothing written, any completion or event will do but an error. */
		same = operands__find(call->step->reply, outcome->name) || !step__should_fail(seen);
	}
	for_each_operand(written, call->step->reply) {
		struct operand operand = { .field = written->field };
		struct value wanted;

		if (!read_reply(call, &operand)) {
			same = false;
			continue;
		}
		operands__put(seen->reply, &operand);
		same &= !resolve(call, written, &wanted) &&
			!memcmp(&wanted, &operand.value, sizeof(wanted));
	}
	return same;
}

int call__check_paths(const struct call *call, const struct binding *binding)
{
	for (size_t i = 0; i < G_N_ELEMENTS(binding->paths); i++)
		if (binding->has_path[i] && !call->runner->options.allow_remote &&
		    !local_devices__is_local_path(call->runner->local, &binding->paths[i]))
			return call__refuse_remote("send to");
	return 0;
}

int call__let_peers_in(struct call *call)
{
	if (call->runner->exposed)
		return fail(
			-EPERM,
			"no QP may be connected once an on-demand region reaches past the scenario's own memory");
	call->runner->may_receive = true;
	return 0;
}
