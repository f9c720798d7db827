/* Writes socket addresses as text and reads them back. */
#include "verbs/sockaddr.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/ib.h>
#include <inttypes.h>
#include <string.h>

#include "util/error.h"
#include "util/text.h"

union address {
	sa_family_t family;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_ib ib;
};

G_STATIC_ASSERT(sizeof(union address) == VALUE_BYTES);

static union address unpack(const struct value *value)
{
	union address address;

	memcpy(&address, value->bytes, sizeof(address));
	return address;
}

sa_family_t sockaddr__family(const struct value *value)
{
	return unpack(value).family;
}

void sockaddr__trim(struct value *value)
{
	size_t used = sizeof(sa_family_t);

	if (sockaddr__family(value) == AF_INET)
		used = offsetof(struct sockaddr_in, sin_zero);
	else if (sockaddr__family(value) == AF_INET6)
		used = sizeof(struct sockaddr_in6);
	else if (sockaddr__family(value) == AF_IB)
		used = sizeof(struct sockaddr_ib);
	memset(value->bytes + used, 0, VALUE_BYTES - used);
}

char *sockaddr__address(const struct value *value)
{
	union address address = unpack(value);
	char text[INET6_ADDRSTRLEN];

	if (address.family == AF_INET)
		return g_strdup(inet_ntop(AF_INET, &address.in.sin_addr, text, sizeof(text)));
	return g_strdup(inet_ntop(address.family, &address.in6.sin6_addr, text, sizeof(text)));
}

uint16_t sockaddr__port(const struct value *value)
{
	return ntohs(unpack(value).in.sin_port);
}

bool sockaddr__is_wildcard(const struct value *value)
{
	g_autofree char *address = sockaddr__address(value);

	return !g_strcmp0(address, "0.0.0.0") || !g_strcmp0(address, "::");
}

bool sockaddr__is_loopback(const struct value *value)
{
	union address address = unpack(value);

	if (address.family == AF_INET)
		return address.in.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
	return address.family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&address.in6.sin6_addr);
}

bool sockaddr__lacks_scope(const struct value *value)
{
	union address address = unpack(value);

	return address.family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address.in6.sin6_addr) &&
	       !address.in6.sin6_scope_id;
}

void sockaddr__format(GString *out, const struct value *value)
{
	g_autofree char *ip = sockaddr__address(value);
	union address address = unpack(value);
	char gid[INET6_ADDRSTRLEN];

	switch (address.family) {
	case AF_UNSPEC:
		g_string_append(out, "none");
		break;
	case AF_INET:
		g_string_append_printf(out, "%s:%u", ip, sockaddr__port(value));
		break;
	case AF_INET6:
		g_string_append_printf(out, "[%s", ip);
		if (address.in6.sin6_scope_id)
			g_string_append_printf(out, "%%%u", address.in6.sin6_scope_id);
		g_string_append_printf(out, "]:%u", sockaddr__port(value));
		break;
	case AF_IB:
		g_string_append_printf(out, "ib[%s]:0x%" PRIx64,
				       inet_ntop(AF_INET6, &address.ib.sib_addr, gid, sizeof(gid)),
				       (uint64_t)GUINT64_FROM_BE(address.ib.sib_sid));
		break;
	default:
		g_string_append_printf(out, "family(%u)", address.family);
	}
}

/* Cuts @text at @separator and reads the number behind it, which may be missing. */
static bool cut_number(char *text, char separator, uint64_t most, uint64_t *number)
{
	char *at = strchr(text, separator);

	*number = 0;
	if (!at)
		return true;
	*at = '\0';
	return text__parse_number(at + 1, number) && *number <= most;
}

static bool parse_ipv4(char *text, struct sockaddr_in *in)
{
	uint64_t port;

	if (!cut_number(text, ':', UINT16_MAX, &port))
		return false;
	*in = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons((uint16_t)port) };
	return inet_pton(AF_INET, text, &in->sin_addr) == 1;
}

/* Cuts "address]:number" into its two halves. */
static bool cut_bracketed(char *text, uint64_t most, uint64_t *number)
{
	char *end = strchr(text, ']');

	if (!end || !cut_number(end, ':', most, number) || end[1])
		return false;
	*end = '\0';
	return true;
}

static bool parse_ipv6(char *text, struct sockaddr_in6 *in6)
{
	uint64_t port = 0, scope;

	if (*text == '[' && !cut_bracketed(++text, UINT16_MAX, &port))
		return false;
	if (!cut_number(text, '%', UINT32_MAX, &scope))
		return false;
	in6->sin6_family = AF_INET6;
	in6->sin6_port = htons((uint16_t)port);
	in6->sin6_scope_id = (uint32_t)scope;
	return inet_pton(AF_INET6, text, &in6->sin6_addr) == 1;
}

static bool parse_ib(char *text, struct sockaddr_ib *ib)
{
	uint64_t service;

	if (!cut_bracketed(text, UINT64_MAX, &service))
		return false;
	ib->sib_family = AF_IB;
	ib->sib_sid = GUINT64_TO_BE(service);
	ib->sib_sid_mask = UINT64_MAX;
	return inet_pton(AF_INET6, text, &ib->sib_addr) == 1;
}

static bool parse_family(char *text, sa_family_t *family)
{
	uint64_t number;

	text[strlen(text) - 1] = '\0';
	if (!cut_number(text, '(', UINT16_MAX, &number))
		return false;
	*family = (sa_family_t)number;
	return true;
}

static bool parse(char *text, union address *address)
{
	if (g_str_has_prefix(text, "family(") && g_str_has_suffix(text, ")"))
		return parse_family(text, &address->family);
	if (g_str_has_prefix(text, "ib["))
		return parse_ib(text + strlen("ib["), &address->ib);
	if (strchr(text, ':') != strrchr(text, ':'))
		return parse_ipv6(text, &address->in6);
	return !strcmp(text, "none") || parse_ipv4(text, &address->in);
}

int sockaddr__parse(const char *text, struct value *value)
{
	g_autofree char *lower = g_ascii_strdown(text, -1);
	union address address = { .ib = { 0 } };

	if (!parse(lower, &address))
		return fail(-EINVAL,
			    "'%s' is not an address (write 192.0.2.1:4420 or [2001:db8::1]:4420)",
			    text);
	*value = (struct value){ 0 };
	memcpy(value->bytes, &address, sizeof(address));
	return 0;
}
