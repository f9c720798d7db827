/* Writes a field's value as text and as JSON, and reads it back from text. */
#include "verbs/value.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "util/each.h"
#include "util/error.h"
#include "util/text.h"
#include "verbs/sockaddr.h"

#define GID_BYTES 16

bool value__is_zero(const struct value *value)
{
	static const struct value zero;

	return !memcmp(value, &zero, sizeof(zero));
}

void value__set_bytes(const struct field *field, struct value *value, const void *bytes,
		      size_t size)
{
	*value = (struct value){ 0 };
	memcpy(value->bytes, bytes, MIN(size, field->type == FIELD_GID ? GID_BYTES : VALUE_BYTES));
	if (field->type == FIELD_SOCKADDR)
		sockaddr__trim(value);
}

/* The bits of @mask by full name, then one hex number for any that have none. */
static json_t *mask_names(const struct constant_set *set, uint64_t mask)
{
	json_t *names = json_array();

	for (const struct constant *bit = set->constants; bit->name; bit++) {
		if (mask & (uint64_t)bit->value)
			json_array_append_new(names, json_string(bit->name));
		mask &= ~(uint64_t)bit->value;
	}
	if (mask)
		json_array_append_new(names, json_sprintf("0x%" PRIx64, mask));
	return names;
}

static void format_mask(GString *out, const struct constant_set *set, uint64_t mask)
{
	json_auto_t *names = mask_names(set, mask);

	for_each_json(name, names)
		g_string_append_printf(out, "%s%s", name_index ? "|" : "",
				       constant_set__shorten(set, json_string_value(name)));
	if (!mask)
		g_string_append_c(out, '0');
}

static void format_enum(GString *out, const struct constant_set *set, uint64_t number)
{
	const char *name = constant_set__name(set, (int64_t)number);
	g_autofree char *digits = g_strdup_printf("%" PRIu64, number);
	int64_t named;

	if (name)
		g_string_append(out, constant_set__shorten(set, name));
	else if (constant_set__parse(set, digits, &named))
		g_string_append(out, digits);
	else /* In decimal, a raw 256 would read back as IBV_MTU_256. */
		g_string_append_printf(out, "0x%" PRIx64, number);
}

void value__format(GString *out, const struct field *field, const struct value *value)
{
	char gid[INET6_ADDRSTRLEN];

	switch (field->type) {
	case FIELD_UINT:
	case FIELD_OBJECT:
		g_string_append_printf(out, "%" PRIu64, value->number);
		break;
	case FIELD_INT:
		g_string_append_printf(out, "%" PRId64, (int64_t)value->number);
		break;
	case FIELD_HEX:
	case FIELD_GUID:
		g_string_append_printf(out, "0x%" PRIx64, value->number);
		break;
	case FIELD_ENUM:
		format_enum(out, field->constants, value->number);
		break;
	case FIELD_MASK:
		format_mask(out, field->constants, value->number);
		break;
	case FIELD_GID:
		g_string_append(out, inet_ntop(AF_INET6, value->bytes, gid, sizeof(gid)));
		break;
	case FIELD_SOCKADDR:
		sockaddr__format(out, value);
		break;
	}
}

char *value__text(const struct field *field, const struct value *value)
{
	GString *out = g_string_new(NULL);

	value__format(out, field, value);
	return g_string_free(out, FALSE);
}

json_t *value__json(const struct field *field, const struct value *value)
{
	g_autofree char *text = NULL;
	const char *name;

	switch (field->type) {
	case FIELD_MASK:
		return mask_names(field->constants, value->number);
	case FIELD_ENUM:
		name = constant_set__name(field->constants, (int64_t)value->number);
		return name ? json_string(name) : json_integer((json_int_t)value->number);
	case FIELD_INT:
		return json_integer((json_int_t)value->number);
	case FIELD_UINT:
	case FIELD_OBJECT:
		if (value->number <= INT64_MAX)
			return json_integer((json_int_t)value->number);
		return json_sprintf("0x%" PRIx64, value->number);
	default:
		text = value__text(field, value);
		return json_string(text);
	}
}

static int parse_constant(const struct constant_set *set, const char *text, uint64_t *number)
{
	int64_t named;
	int err = constant_set__parse(set, text, &named);

	if (!err)
		*number = (uint64_t)named;
	return err && !text__parse_number(text, number) ? err : 0;
}

static int parse_mask(const struct constant_set *set, const char *text, uint64_t *mask)
{
	g_auto(GStrv) names = g_strsplit(text, "|", -1);

	if (!*names)
		return fail(-EINVAL, "a mask cannot be empty (write 0)");
	for (char **name = names; *name; name++) {
		uint64_t bit;
		int err = parse_constant(set, g_strstrip(*name), &bit);

		if (err)
			return err;
		*mask |= bit;
	}
	return 0;
}

static int parse_number(const struct field *field, const char *text, uint64_t *number)
{
	bool negative = field->type == FIELD_INT && *text == '-';

	if (!text__parse_size(text + negative, number))
		return fail(-EINVAL, "'%s' is not a number%s", text,
			    field->type == FIELD_INT ? "" : " from 0 up");
	if (negative)
		*number = -*number;
	return 0;
}

static int parse_gid(const char *text, struct value *value)
{
	g_autofree char *mapped = g_strconcat("::ffff:", text, NULL);

	if (inet_pton(AF_INET6, text, value->bytes) == 1 ||
	    inet_pton(AF_INET6, mapped, value->bytes) == 1)
		return 0;
	return fail(-EINVAL, "'%s' is not a GID (write it as an IPv6 or IPv4 address)", text);
}

/* Refuses a number that the library or the kernel would silently cut short. */
static int check_width(const struct field *field, const char *text, struct value *value)
{
	unsigned bytes = field->member.size;
	int64_t number = (int64_t)value->number;

	for (enum form form = 0; form < FORM_COUNT && !field->member.size; form++)
		bytes = MAX(bytes, field->at[form].size);
	if (!bytes || bytes >= sizeof(number))
		return 0;
	if (value->number >> 8 * bytes &&
	    (field->type != FIELD_INT || number >> (8 * bytes - 1) != -1))
		return fail(-ERANGE, "%s does not fit the %u bits of %s", text, 8 * bytes,
			    field->name);
	if (field->type == FIELD_INT && value->number >> (8 * bytes - 1))
		value->number |= UINT64_MAX << 8 * bytes;
	return 0;
}

int value__parse(const struct field *field, const char *text, struct value *value)
{
	int err;

	*value = (struct value){ 0 };
	switch (field->type) {
	case FIELD_GID:
		return parse_gid(text, value);
	case FIELD_SOCKADDR:
		return sockaddr__parse(text, value);
	case FIELD_OBJECT:
		return fail(-EINVAL, "%s takes an object, not a value", field->name);
	case FIELD_ENUM:
		err = parse_constant(field->constants, text, &value->number);
		break;
	case FIELD_MASK:
		err = parse_mask(field->constants, text, &value->number);
		break;
	default:
		err = parse_number(field, text, &value->number);
	}
	return err ? err : check_width(field, text, value);
}

bool value__from_json(const struct field *field, const json_t *json, struct value *value)
{
	struct value bit;

	*value = (struct value){ .number = (uint64_t)json_integer_value(json) };
	if (json_is_string(json))
		return !value__parse(field, json_string_value(json), value);
	for (size_t i = 0; i < json_array_size(json); i++) {
		if (value__parse(field, json_string_value(json_array_get(json, i)) ?: "", &bit))
			return false;
		value->number |= bit.number;
	}
	return json_is_integer(json) || json_is_array(json);
}

/* Where the low @size bytes of a number lie. */
static void *low_bytes(uint64_t *number, size_t size)
{
	return (uint8_t *)number + (G_BYTE_ORDER == G_BIG_ENDIAN ? sizeof(*number) - size : 0);
}

void value__store(const struct field *field, struct value value, void *attr)
{
	size_t size = field->member.size;

	if (field->type == FIELD_GUID)
		value.number = GUINT64_TO_BE(value.number);
	memcpy((uint8_t *)attr + field->member.offset,
	       field->type == FIELD_GID ? value.bytes : low_bytes(&value.number, size), size);
}

struct value value__load(const struct field *field, const void *attr)
{
	size_t size = field->member.size;
	struct value value = { 0 };

	memcpy(field->type == FIELD_GID ? value.bytes : low_bytes(&value.number, size),
	       (const uint8_t *)attr + field->member.offset, size);
	if (field->type == FIELD_GUID)
		value.number = GUINT64_FROM_BE(value.number);
	return value;
}
