/* Writes operands and recorded text as C. */
#include <inttypes.h>
#include <string.h>

#include "reproduction/program/parts.h"
#include "reproduction/scenario/directive.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

#define COLUMNS 100
#define TAB 8

/* Keywords and the libraries' names do not end in a digit, but for a few. */
char *program__variable(const char *name)
{
	bool safe = (g_ascii_isdigit(name[strlen(name) - 1]) && !strchr(name, '_')) ||
		    g_str_has_suffix(name, "_peer");

	return g_strconcat(name, safe && !g_str_has_prefix(name, "attr") ? "" : "_", NULL);
}

void program__add_string(GString *out, const char *text)
{
	g_string_append_c(out, '"');
	for (; *text; text++) {
		if (g_ascii_isprint(*text) && !strchr("\"\\?", *text))
			g_string_append_c(out, *text);
		else
			g_string_append_printf(out, "\\%03o", (uint8_t)*text);
	}
	g_string_append_c(out, '"');
}

void program__add_comment(GString *out, const char *indent, const char *text)
{
	bool several = strchr(text, '\n');

	g_string_append_printf(out, several ? "%s/*\n%s * " : "%s/* ", indent, indent);
	for (; *text; text++) {
		/* With no '*', backslash or trigraph, the text cannot end the comment. */
		if (*text == '\n')
			g_string_append_printf(out, "\n%s *%s", indent, text[1] == '\n' ? "" : " ");
		else if (g_ascii_isprint(*text) && !strchr("*\\?", *text))
			g_string_append_c(out, *text);
		else
			g_string_append_printf(out, "<%02x>", (uint8_t)*text);
	}
	g_string_append_printf(out, several ? "\n%s */\n" : " */\n", indent);
}

static void add_number(GString *out, const struct field *field, uint64_t number)
{
	if (field->type == FIELD_INT)
		g_string_append_printf(out, "%" PRId64, (int64_t)number);
	else if (number > INT32_MAX || field->type == FIELD_HEX || field->type == FIELD_MASK)
		g_string_append_printf(out, "%#" PRIx64, number);
	else
		g_string_append_printf(out, "%" PRIu64, number);
}

/* The flush operations are newer than the headers of most distributions. */
static bool is_declared(const char *name)
{
	return name && g_ascii_isupper(*name) &&
	       (!strstr(name, "_FLUSH") || g_str_has_suffix(name, "_ERR"));
}

static void add_mask(GString *out, const struct field *field, uint64_t mask)
{
	const char *separator = "";

	for (const struct constant *bit = field->constants->constants; bit->name; bit++) {
		if (!(mask & bit->value) || !is_declared(bit->name))
			continue;
		g_string_append_printf(
			out, field->constants == &rdma_capabilities ? "%s1 << %s" : "%s%s",
			separator, bit->name);
		mask &= ~bit->value;
		separator = " | ";
	}
	if (mask || !*separator) {
		g_string_append(out, separator);
		add_number(out, field, mask);
	}
}

static void add_socket_address(GString *out, const struct value *value)
{
	g_autofree char *address = sockaddr__address(value);

	if (address) {
		g_string_append_printf(out, "ip_address(\"%s\", %u)", address,
				       sockaddr__port(value));
		return;
	}
	g_string_append(out,
			"(struct sockaddr *)(unsigned char[sizeof(struct sockaddr_storage)]){");
	for (size_t i = 0; i < VALUE_BYTES; i++)
		g_string_append_printf(out, " %#x,", value->bytes[i]);
	g_string_append(out, " }");
}

static void add_literal(GString *out, const struct field *field, const struct value *value)
{
	const char *name = field->type == FIELD_ENUM ?
				   constant_set__name(field->constants, value->number) :
				   NULL;

	if (field->type == FIELD_OBJECT) {
		g_string_append(out, "NULL");
	} else if (field->type == FIELD_GID) {
		g_string_append(out, "parse_gid(\"");
		value__format(out, field, value);
		g_string_append(out, "\")");
	} else if (field->type == FIELD_SOCKADDR) {
		add_socket_address(out, value);
	} else if (field->type == FIELD_MASK) {
		add_mask(out, field, value->number);
	} else if (field->role == ROLE_FD && (int)value->number != -1) {
		g_string_append(out, "shared_inode()");
	} else if (is_declared(name)) {
		g_string_append(out, name);
	} else {
		add_number(out, field, value->number);
	}
}

void program__add_property(GString *out, const char *variable, enum property property)
{
	if (property == PROPERTY_SRQ_NUM)
		g_string_append_printf(out, "srq_number(%s)", variable);
	else
		g_string_append_printf(out, "%s%s->%s",
				       property == PROPERTY_ADDR ? "(uintptr_t)" : "", variable,
				       property__name(property));
}

static void add_reference(GString *out, const struct operand *operand, GHashTable *destroyed)
{
	g_autofree char *variable = program__variable(operand->name);
	int64_t offset = operand->value.number;

	if (operand->property == PROPERTY_SELF)
		g_string_append(out, variable);
	else if (g_hash_table_contains(destroyed, operand->name))
		g_string_append_printf(out, "%s_%s", variable, property__name(operand->property));
	else
		program__add_property(out, variable, operand->property);
	if (offset)
		g_string_append_printf(out, " %c %" PRIu64 "%s", offset < 0 ? '-' : '+',
				       offset < 0 ? -(uint64_t)offset : (uint64_t)offset,
				       offset == INT64_MIN ? "u" : "");
}

void program__add_operand(GString *out, const struct step *step, const struct operand *operand,
			  GHashTable *destroyed)
{
	static const char *const families[] = { [GID_ANY] = "ANY",
						[GID_IPV4] = "IPV4",
						[GID_IPV6] = "IPV6",
						[GID_LINK_LOCAL] = "LINK_LOCAL" };
	unsigned port = step__port_of(step, operand->field);

	switch (operand->kind) {
	case OPERAND_LITERAL:
		add_literal(out, operand->field, &operand->value);
		break;
	case OPERAND_REFERENCE:
		add_reference(out, operand, destroyed);
		break;
	case OPERAND_GID:
		g_string_append_printf(out, "find_gid(ctx, %u, %s%s).%s", port,
				       families[operand->gid.family],
				       operand->gid.roce_v1 ? " | ROCE_V1" : "",
				       operand->field->type == FIELD_GID ? "gid" : "gid_index");
		break;
	case OPERAND_LOCAL:
		if (operand->field->type == FIELD_SOCKADDR)
			g_string_append_printf(out, "local_address(ctx, %s, %" PRIu64 ")",
					       operand->gid.family == GID_IPV6 ? "AF_INET6" :
										 "AF_INET",
					       operand->value.number);
		else
			g_string_append_printf(out, "local_lid(ctx, %u)", port);
		break;
	}
}

void program__add_wrapped(GString *out, const char *code)
{
	size_t line = out->len, space = 0, indent = 1;
	bool quoted = false;

	for (; *code; code++) {
		if (*code == '\n') {
			line = out->len + 1;
			space = 0;
			indent = 1;
			quoted = false;
		}
		quoted ^= *code == '"';
		if (*code == ' ' && !quoted && strchr(",|&", code[-1]))
			space = out->len;
		g_string_append_c(out, *code);
		if (space && out->len - line + indent * (TAB - 1) > COLUMNS) {
			g_string_insert(g_string_erase(out, space, 1), space, "\n\t\t");
			line = space + 1;
			space = 0;
			indent = 2;
		}
	}
}
