/* Reads the bytes of a raw call through the table of verbs. */
#include "verbs/wire.h"

#include <string.h>

#include "verbs/abi.h"

#define INVOKE_WRITE METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)

struct known_form {
	gint64 key; /* first, for g_int64_hash() */
	const struct verb *verb;
	enum form form;
};

static gint64 form_key(enum route route, uint32_t command)
{
	return (gint64)command << 4 | route;
}

static gpointer index_forms(gpointer unused G_GNUC_UNUSED)
{
	GHashTable *forms = g_hash_table_new(g_int64_hash, g_int64_equal);

	for_each_verb(verb) {
		for (enum form form = 0; form < FORM_COUNT; form++) {
			const struct encoding *encoding = &verb->forms[form];
			struct known_form known = { form_key(encoding->route, encoding->command),
						    verb, form };

			if (encoding->route)
				g_hash_table_add(forms, g_memdup2(&known, sizeof(known)));
		}
	}
	return forms;
}

static const struct known_form *find_form(enum route route, uint32_t command)
{
	static GOnce once = G_ONCE_INIT;
	gint64 key = form_key(route, command);

	return g_hash_table_lookup(g_once(&once, index_forms, NULL), &key);
}

const struct raw_part *wire__part(const struct raw_call *call, uint16_t id,
				  enum direction direction)
{
	for (size_t i = 0; i < call->part_count; i++)
		if (call->parts[i].id == id && call->parts[i].direction == direction)
			return &call->parts[i];
	return NULL;
}

bool wire__write_command(const struct raw_call *call, uint32_t *command)
{
	const struct raw_part *part;

	*command = call->command;
	if (call->route != ROUTE_IOCTL || call->command != INVOKE_WRITE)
		return call->route == ROUTE_WRITE;
	part = wire__part(call, PART_WRITE_COMMAND, DIRECTION_IN);
	if (!part || part->kept < sizeof(*command))
		return false;
	memcpy(command, part->data, sizeof(*command));
	return true;
}

const struct verb *wire__identify(const struct raw_call *call, enum form *form)
{
	uint32_t command;
	enum route route = wire__write_command(call, &command) ? ROUTE_WRITE : call->route;
	const struct known_form *known = find_form(route, command);

	*form = known ? known->form : FORM_PLAIN;
	return known ? known->verb : NULL;
}

/* Numbers are little-endian, as on every host that has RDMA verbs and CO-RE. */
static uint64_t read_number(const struct field *field, const struct place *place,
			    const uint8_t *bytes, size_t size)
{
	unsigned spare_bits = 64 - 8 * (unsigned)MIN(size, sizeof(uint64_t));
	uint64_t number = 0;

	memcpy(&number, bytes, MIN(size, sizeof(number)));
	if (place->bits)
		return place->bits & (place->bits - 1) ? number & place->bits :
							 !!(number & place->bits);
	if (field->type == FIELD_INT)
		return (uint64_t)((int64_t)(number << spare_bits) >> spare_bits);
	return field->type == FIELD_GUID ? GUINT64_FROM_BE(number) : number;
}

bool wire__read(const struct raw_call *call, enum form form, enum direction direction,
		const struct field *field, struct value *value)
{
	const struct place *place = &field->at[form];
	const struct raw_part *part = place->size ? wire__part(call, place->part, direction) : NULL;
	size_t size;

	if (!part || part->kept <= place->offset)
		return false;
	/* A part that is one number may be narrower than its place: the kernel widens it. */
	size = MIN(place->size, part->kept - place->offset);
	if (size < place->size && (place->offset || part->kept < part->size))
		return false;
	if (field->applies && !field->applies(call, form))
		return false;

	*value = (struct value){ 0 };
	if (field->type == FIELD_GID || field->type == FIELD_SOCKADDR)
		value__set_bytes(field, value, part->data + place->offset, size);
	else
		value->number = read_number(field, place, part->data + place->offset, size);
	/* An fd or a handle of -1 stands for none. */
	return field->type != FIELD_OBJECT || value->number != UINT32_MAX;
}

uint64_t wire__number(const struct raw_call *call, enum form form, const struct field *field)
{
	struct value value;

	return wire__read(call, form, DIRECTION_IN, field, &value) ? value.number : 0;
}

static bool lies_in(const struct field *list, uint16_t id)
{
	for_each_field(field, list)
		if (field->at[FORM_METHOD].size && field->at[FORM_METHOD].part == id)
			return true;
	return false;
}

bool wire__is_output(uint32_t method, uint16_t id)
{
	/* Arrays that the kernel fills, which no field describes. */
	static const struct {
		uint32_t method;
		uint16_t id;
	} buffers[] = {
		{ INVOKE_WRITE, PART_REPLY },
		{ METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES),
		  UVERBS_ATTR_INFO_HANDLES_LIST },
		{ METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE),
		  UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES },
		{ METHOD(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ),
		  UVERBS_ATTR_READ_COUNTERS_BUFF },
		{ METHOD(UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY), UVERBS_ATTR_DESTROY_WQ_RESP },
	};
	const struct known_form *known = find_form(ROUTE_IOCTL, method);

	for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
		if (buffers[i].method == method && buffers[i].id == id)
			return true;
	return known && lies_in(known->verb->reply, id) && !lies_in(known->verb->args, id);
}
