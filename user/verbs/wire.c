/* Reads the bytes of a raw call through the table of verbs. */
#include "verbs/wire.h"

#include <string.h>

#include "model/consumer.h"
#include "verbs/abi.h"

#define INVOKE_WRITE METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)

/* Over twice as many as there are forms, so that a search nearly always ends at its first cell. */
#define FORM_CELLS 509

struct known_form {
	uint64_t key;
	const struct verb *verb;
	enum form form;
	struct wire_attribute *attributes;
};

/*
 * The recorder comes here for each call, where a GHashTable's look-up would be a tenth of its work.
 */
static struct known_form known_forms[FORM_CELLS];

static uint64_t form_key(enum route route, uint32_t command)
{
	return (uint64_t)command << 4 | route;
}

/* The cell that has @key, or the empty one where it belongs. */
static struct known_form *find_form(uint64_t key)
{
	size_t cell = key % FORM_CELLS;

	while (known_forms[cell].key != key && known_forms[cell].verb)
		cell = (cell + 1) % FORM_CELLS;
	return &known_forms[cell];
}

uint32_t fields__reach(const struct field *list, enum form form, uint16_t id)
{
	uint32_t end = 0;

	for_each_field(field, list) {
		const struct place *place = &field->at[form];

		if (place->size && place->part == id)
			end = MAX(end, (uint32_t)place->offset + place->size);
	}
	return end;
}

static struct wire_attribute *describe_attributes(const struct verb *verb, uint32_t method)
{
	/* Arrays that the kernel fills, which no field describes. */
	static const struct {
		uint32_t method;
		uint16_t id;
	} buffers[] = {
		{ METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INFO_HANDLES),
		  UVERBS_ATTR_INFO_HANDLES_LIST },
		{ METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE),
		  UVERBS_ATTR_QUERY_GID_TABLE_RESP_ENTRIES },
		{ METHOD(UVERBS_OBJECT_COUNTERS, UVERBS_METHOD_COUNTERS_READ),
		  UVERBS_ATTR_READ_COUNTERS_BUFF },
		{ METHOD(UVERBS_OBJECT_WQ, UVERBS_METHOD_WQ_DESTROY), UVERBS_ATTR_DESTROY_WQ_RESP },
	};
	struct wire_attribute *attributes = g_new(struct wire_attribute, WIRE_ATTRIBUTES + 1);

	for (uint16_t id = 0; id < WIRE_ATTRIBUTES; id++) {
		uint32_t in = fields__reach(verb->args, FORM_METHOD, id);
		uint32_t out = fields__reach(verb->reply, FORM_METHOD, id);

		attributes[id] = (struct wire_attribute){ in, out, out && !in };
	}
	attributes[WIRE_ATTRIBUTES] = (struct wire_attribute){ 0 };
	for (size_t i = 0; i < G_N_ELEMENTS(buffers); i++)
		if (buffers[i].method == method)
			attributes[buffers[i].id].is_output = true;
	return attributes;
}

/* A consumer's call has a program's structs: for an address, those that have room for any family.
 */
static void index_consumer_form(enum consumer_entry entry)
{
	bool has_address = entry == CONSUMER_BIND_ADDR || entry == CONSUMER_RESOLVE_ADDR;
	uint64_t key = form_key(ROUTE_KERNEL, entry);

	*find_form(key) = (struct known_form){ key, verb__named(consumer_functions[entry].verb),
					       has_address ? FORM_EXTENDED : FORM_PLAIN };
}

__attribute__((constructor)) static void index_forms(void)
{
	for (enum consumer_entry entry = 0; entry < CONSUMER_ENTRY_COUNT; entry++)
		index_consumer_form(entry);
	for_each_verb(verb) {
		for (enum form form = 0; form < FORM_COUNT; form++) {
			const struct encoding *encoding = &verb->forms[form];
			uint64_t key = form_key(encoding->route, encoding->command);

			if (!encoding->route)
				continue;
			*find_form(key) = (struct known_form){
				key, verb, form,
				encoding->route == ROUTE_IOCTL ?
					describe_attributes(verb, encoding->command) :
					NULL
			};
		}
	}
}

const struct wire_attribute *wire__attributes(uint32_t method)
{
	return find_form(form_key(ROUTE_IOCTL, method))->attributes;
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
	const struct known_form *known = find_form(form_key(route, command));

	*form = known->form;
	return known->verb;
}

static inline uint64_t read_number(const struct field *field, const struct place *place,
				   struct wire_span span)
{
	unsigned spare_bits = 64 - 8 * (unsigned)MIN(span.size, sizeof(uint64_t));
	uint64_t number = wire_span__number(span);

	if (place->bits)
		return place->bits & (place->bits - 1) ? number & place->bits :
							 !!(number & place->bits);
	if (field->type == FIELD_INT)
		return (uint64_t)((int64_t)(number << spare_bits) >> spare_bits);
	return field->type == FIELD_GUID ? GUINT64_FROM_BE(number) : number;
}

static inline struct wire_span locate(const struct raw_call *call, enum form form,
				      enum direction direction, const struct field *field)
{
	const struct place *place = &field->at[form];
	const struct raw_part *part = place->size ? wire__part(call, place->part, direction) : NULL;
	size_t size;

	if (!part || part->kept <= place->offset)
		return (struct wire_span){ 0 };
	/* A part that is one number may be narrower than its place: the kernel widens it. */
	size = MIN(place->size, part->kept - place->offset);
	if (size < place->size && (place->offset || part->kept < part->size))
		return (struct wire_span){ 0 };
	return (struct wire_span){ part->data + place->offset, size };
}

bool wire__read(const struct raw_call *call, enum form form, enum direction direction,
		const struct field *field, struct value *value)
{
	struct wire_span span = locate(call, form, direction, field);

	if (!span.size || (field->applies && !field->applies(call, form)))
		return false;
	*value = (struct value){ 0 };
	if (field->type == FIELD_GID || field->type == FIELD_SOCKADDR)
		value__set_bytes(field, value, span.bytes, span.size);
	else
		value->number = read_number(field, &field->at[form], span);
	/* An fd or a handle of -1 stands for none. */
	return field->type != FIELD_OBJECT || value->number != UINT32_MAX;
}

uint64_t wire__number(const struct raw_call *call, enum form form, const struct field *field)
{
	struct value value;

	return wire__read(call, form, DIRECTION_IN, field, &value) ? value.number : 0;
}

static const struct field *field_named(const struct wire_call *call, enum direction direction,
				       const char *name)
{
	return fields__named(direction == DIRECTION_IN ? call->verb->args : call->verb->reply,
			     name);
}

bool wire_call__get(const struct wire_call *call, enum direction direction, const char *name,
		    struct value *value)
{
	const struct field *field = field_named(call, direction, name);

	return field && wire__read(call->raw, call->form, direction, field, value);
}

uint64_t wire_call__number(const struct wire_call *call, enum direction direction, const char *name)
{
	struct value value;

	return wire_call__get(call, direction, name, &value) ? value.number : 0;
}

struct wire_span wire_call__locate(const struct wire_call *call, enum direction direction,
				   const char *name)
{
	const struct field *field = field_named(call, direction, name);

	return field ? locate(call->raw, call->form, direction, field) : (struct wire_span){ 0 };
}
