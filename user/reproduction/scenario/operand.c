/* Reads and writes operands. */
#include "reproduction/scenario/operand.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <string.h>

#include "reproduction/scenario/directive.h"
#include "util/error.h"
#include "util/text.h"

#define KIND(kind) (1u << (kind))

static const struct {
	const char *name;
	unsigned kinds;
} properties[PROPERTY_COUNT] = {
	[PROPERTY_SELF] = { "", 0 },
	[PROPERTY_QP_NUM] = { "qp_num", KIND(OBJECT_QP) },
	[PROPERTY_SRQ_NUM] = { "srq_num", KIND(OBJECT_SRQ) },
	[PROPERTY_LKEY] = { "lkey", KIND(OBJECT_MR) },
	[PROPERTY_RKEY] = { "rkey", KIND(OBJECT_MR) | KIND(OBJECT_MW) },
	[PROPERTY_ADDR] = { "addr", KIND(OBJECT_MR) },
};

static const char *const family_names[] = {
	[GID_ANY] = "any",
	[GID_IPV4] = "ipv4",
	[GID_IPV6] = "ipv6",
	[GID_LINK_LOCAL] = "link-local",
};

const char *property__name(enum property property)
{
	return properties[property].name;
}

bool field__is_lid(const struct field *field)
{
	return g_str_has_suffix(field->name, "dlid");
}

enum gid_family gid__family(const uint8_t gid[16])
{
	struct in6_addr address;

	memcpy(&address, gid, sizeof(address));
	if (IN6_IS_ADDR_V4MAPPED(&address))
		return GID_IPV4;
	return IN6_IS_ADDR_LINKLOCAL(&address) ? GID_LINK_LOCAL : GID_IPV6;
}

int name__parse(char name[SCENARIO_NAME_SIZE], const char *text)
{
	size_t length = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_");

	if (!g_ascii_isalpha(text[0]) || text[length] || length >= SCENARIO_NAME_SIZE)
		return fail(
			-EINVAL,
			"'%s' is not a name (use one like 'qp1', of at most %d letters, digits and '_')",
			text, SCENARIO_NAME_SIZE - 1);
	for (size_t i = 0; i <= length; i++)
		name[i] = g_ascii_tolower(text[i]);
	return 0;
}

bool operand__accepts(const struct operand *operand, enum object_kind kind)
{
	if (operand->property != PROPERTY_SELF)
		return properties[operand->property].kinds & KIND(kind);
	return kind ==
	       (operand->field->type == FIELD_OBJECT ? operand->field->object : OBJECT_NONE);
}

static int parse_property(struct operand *operand, const char *text)
{
	struct suggestion suggestion = { .word = text };
	g_autofree char *hint = NULL;

	for (enum property property = PROPERTY_SELF + 1; property < PROPERTY_COUNT; property++) {
		if (!g_ascii_strcasecmp(text, properties[property].name)) {
			operand->property = property;
			return 0;
		}
		suggestion__offer(&suggestion, properties[property].name);
	}
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "objects have no '%s'%s", text, hint);
}

void operand__refer(struct operand *operand, const char *name, uint64_t offset)
{
	const struct field *field = operand->field;

	*operand = (struct operand){ field, OPERAND_REFERENCE, { .number = offset } };
	g_strlcpy(operand->name, name, sizeof(operand->name));
	if (field->role == ROLE_QP_NUM)
		operand->property = PROPERTY_QP_NUM;
	if (field->role == ROLE_KEY)
		operand->property =
			g_str_has_suffix(field->name, "lkey") ? PROPERTY_LKEY : PROPERTY_RKEY;
}

static int parse_reference(struct operand *operand, const char *text)
{
	g_autofree char *name = g_strdup(text);
	char *sign = strpbrk(name, "+-");
	char *dot;

	operand__refer(operand, "", 0);
	if (sign) {
		if (!text__parse_size(sign + 1, &operand->value.number))
			return fail(-EINVAL, "'%s' is not an offset (write one like 'mem1+64')",
				    sign);
		if (*sign == '-')
			operand->value.number = -operand->value.number;
		*sign = '\0';
	}
	dot = strchr(name, '.');
	if (dot) {
		*dot = '\0';
		if (parse_property(operand, dot + 1))
			return -EINVAL;
	}
	return name__parse(operand->name, name);
}

static int parse_object(struct operand *operand, const char *text)
{
	if (!strcmp(text, "0") || !g_ascii_strcasecmp(text, "null") ||
	    !g_ascii_strcasecmp(text, "none"))
		return 0;
	operand->kind = OPERAND_REFERENCE;
	return name__parse(operand->name, text);
}

static bool parse_gid_word(struct symbolic_gid *gid, const char *word)
{
	for (size_t family = 0; family < G_N_ELEMENTS(family_names); family++) {
		if (!strcmp(word, family_names[family])) {
			gid->family = family;
			return true;
		}
	}
	gid->roce_v1 = !strcmp(word, "roce-v1");
	return gid->roce_v1 || !strcmp(word, "roce-v2");
}

static int parse_symbolic_gid(struct operand *operand, const char *text)
{
	g_autofree char *inner = g_ascii_strdown(text + strlen("gid("), -1);
	g_auto(GStrv) words = NULL;
	bool valid = g_str_has_suffix(inner, ")");

	if (valid)
		inner[strlen(inner) - 1] = '\0';
	words = g_strsplit(inner, ",", 2);
	for (char **word = words; valid && *word; word++)
		valid = parse_gid_word(&operand->gid, *word);
	if (!valid)
		return fail(
			-EINVAL,
			"'%s' names no GID (use gid(ipv4), gid(ipv6), gid(link-local) or gid(any), with ',roce-v1' if needed)",
			text);
	operand->kind = OPERAND_GID;
	return 0;
}

static int parse_local(struct operand *operand, const char *text)
{
	const char *rest = text + strlen("local");
	bool address = operand->field->type == FIELD_SOCKADDR;

	operand->kind = OPERAND_LOCAL;
	operand->gid.family = GID_IPV4;
	if (address && *rest == '6') {
		operand->gid.family = GID_IPV6;
		rest++;
	}
	if (!*rest ||
	    (address && *rest == ':' && text__parse_number(rest + 1, &operand->value.number) &&
	     operand->value.number <= UINT16_MAX))
		return 0;
	return fail(-EINVAL,
		    "'%s' is not a local address (write one like 'local:4420' or 'local6:4420')",
		    text);
}

static int parse_literal(struct operand *operand, const char *text)
{
	const struct field *field = operand->field;
	g_autofree char *expanded = NULL;
	uint64_t number;

	if (field->type == FIELD_MASK && !g_ascii_strcasecmp(text, "none"))
		return 0;
	if (field->type == FIELD_ENUM && !text__parse_number(text, &number) &&
	    text__parse_size(text, &number))
		text = expanded = g_strdup_printf("%" PRIu64, number);
	return value__parse(field, text, &operand->value);
}

static bool starts_with(const char *text, const char *prefix)
{
	return !g_ascii_strncasecmp(text, prefix, strlen(prefix));
}

int operand__parse(struct operand *operand, const struct field *field, const char *text)
{
	bool symbolic = field->role == ROLE_ADDRESS || field->role == ROLE_QP_NUM ||
			field->role == ROLE_KEY;

	*operand = (struct operand){ .field = field };
	if (!*text)
		return fail(-EINVAL, "'%s' has no value", field->name);
	if (field->type == FIELD_OBJECT)
		return parse_object(operand, text);
	if ((field->type == FIELD_GID || field->role == ROLE_GID_INDEX) &&
	    starts_with(text, "gid("))
		return parse_symbolic_gid(operand, text);
	if ((field->type == FIELD_SOCKADDR || field__is_lid(field)) && starts_with(text, "local"))
		return parse_local(operand, text);
	if (symbolic && g_ascii_isalpha(*text))
		return parse_reference(operand, text);
	return parse_literal(operand, text);
}

static void format_reference(GString *out, const struct operand *operand)
{
	uint64_t offset = operand->value.number;

	g_string_append(out, operand->name);
	if (operand->property != PROPERTY_SELF)
		g_string_append_printf(out, ".%s", properties[operand->property].name);
	if ((int64_t)offset < 0)
		g_string_append_printf(out, "-%" PRIu64, -offset);
	else if (offset)
		g_string_append_printf(out, "+%" PRIu64, offset);
}

void operand__format(GString *out, const struct operand *operand)
{
	const struct field *field = operand->field;

	switch (operand->kind) {
	case OPERAND_LITERAL:
		if (field->type == FIELD_OBJECT ||
		    (field->constants == &rdma_capabilities && !operand->value.number))
			g_string_append(out, "none");
		else
			value__format(out, field, &operand->value);
		break;
	case OPERAND_REFERENCE:
		format_reference(out, operand);
		break;
	case OPERAND_GID:
		g_string_append_printf(out, "gid(%s%s)", family_names[operand->gid.family],
				       operand->gid.roce_v1 ? ",roce-v1" : "");
		break;
	case OPERAND_LOCAL:
		g_string_append(out, operand->gid.family == GID_IPV6 ? "local6" : "local");
		if (operand->value.number)
			g_string_append_printf(out, ":%" PRIu64, operand->value.number);
		break;
	}
}

struct operand *operands__find(const GArray *operands, const char *field)
{
	for_each_operand(operand, operands)
		if (!strcmp(operand->field->name, field))
			return operand;
	return NULL;
}

void operands__put(GArray *operands, const struct operand *operand)
{
	unsigned index = 0;

	for_each_operand(other, operands) {
		if (other->field == operand->field) {
			*other = *operand;
			return;
		}
		index += other->field < operand->field;
	}
	g_array_insert_vals(operands, index, operand, 1);
}
