/* Replaces addresses and host names with numbered stand-ins. */
#include "render/mask.h"

#include <arpa/inet.h>
#include <stdbool.h>
#include <string.h>

#define NAME_PATTERN "[\\w-]+(\\.[\\w-]+)*"
/* The libraries' versions have four numbers too, and so do some of firmware and drivers. */
#define NOT_A_VERSION "(?<!libibverbs=|librdmacm=|fw_ver=|version=|release=|\\.so\\.)"
#define IPV4_PATTERN NOT_A_VERSION "(?<![\\d.])\\d{1,3}(\\.\\d{1,3}){3}(?!\\.?\\d)"
#define COLONS_PATTERN                                                 \
	"(?<![[:alnum:]:])[[:xdigit:]]{0,4}(:[[:xdigit:]]{0,4}){1,18}" \
	"(:[[:xdigit:]]{1,4}|::)(?![[:alnum:]]|[.:]\\d)"

/* Numbers distinct keys from 1 in the order of their first appearance. */
static guint number_of(GHashTable *numbers, const char *key)
{
	if (!g_hash_table_contains(numbers, key))
		g_hash_table_insert(numbers, g_strdup(key),
				    GUINT_TO_POINTER(g_hash_table_size(numbers) + 1));
	return GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
}

/* The stand-ins lie in 198.18.0.0/15, which is set aside for tests. */
static gboolean replace_ipv4(const GMatchInfo *match, GString *out, gpointer numbers)
{
	g_autofree char *text = g_match_info_fetch(match, 0);
	g_autofree char *network = g_strndup(text, (gsize)(strrchr(text, '.') - text));
	uint8_t bytes[4];
	guint subnet;

	if (inet_pton(AF_INET, text, bytes) != 1 || !bytes[0] || bytes[0] == 127 ||
	    bytes[0] >= 224) {
		g_string_append(out, text);
		return FALSE;
	}
	subnet = number_of(numbers, network);
	g_string_append_printf(out, "198.%u.%u.%u", 18 + subnet / 256 % 2, subnet % 256,
			       bytes[3] ? 1 + number_of(numbers, text) % 254 : 0);
	return FALSE;
}

static gboolean replace_colons(const GMatchInfo *match, GString *out, gpointer numbers)
{
	g_autofree char *text = g_match_info_fetch(match, 0);
	g_auto(GStrv) groups = g_strsplit(text, ":", -1);
	struct in6_addr address;

	if (inet_pton(AF_INET6, text, &address) == 1) {
		bool link_local = IN6_IS_ADDR_LINKLOCAL(&address);

		if (IN6_IS_ADDR_MULTICAST(&address) || IN6_IS_ADDR_LOOPBACK(&address) ||
		    !strcmp(text, "fe80::"))
			g_string_append(out, text);
		else
			g_string_append_printf(out, "%s::%x", link_local ? "fe80" : "2001:db8",
					       number_of(numbers, text));
	} else if (g_strv_length(groups) >= 4) {
		/* A GUID or a link-layer address. Times have fewer groups. */
		g_string_append_printf(out, "hardware-%u", number_of(numbers, text));
	} else {
		g_string_append(out, text);
	}
	return FALSE;
}

/* @numbers holds the hosts' names, and their first labels too. */
static gboolean replace_host(const GMatchInfo *match, GString *out, gpointer numbers)
{
	g_autofree char *word = g_match_info_fetch(match, 0);
	g_autofree char *label = g_strndup(word, strcspn(word, "."));
	g_auto(GStrv) labels = g_strsplit(word, ".", -1);

	if (g_hash_table_contains(numbers, word) && strchr(word, '.')) {
		g_string_append_printf(out, "host-%u", number_of(numbers, label));
		return FALSE;
	}
	for (char **part = labels; *part; part++) {
		g_string_append(out, part == labels ? "" : ".");
		if (g_hash_table_contains(numbers, *part))
			g_string_append_printf(out, "host-%u", number_of(numbers, *part));
		else
			g_string_append(out, *part);
	}
	return FALSE;
}

/* Takes @text. On an error the result is empty, rather than only seeming masked. */
static char *replace(char *text, const char *pattern, GRegexEvalCallback callback,
		     GHashTable *numbers)
{
	g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
	char *result = g_regex_replace_eval(regex, text, -1, 0, 0, callback, numbers, NULL);

	g_free(text);
	g_hash_table_remove_all(numbers);
	return result ? result : g_strdup("");
}

char *mask__apply(const char *text, const char *const *hosts)
{
	g_autoptr(GHashTable) numbers =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	char *masked;

	for (const char *const *host = hosts; *host; host++) {
		g_autofree char *label = g_strndup(*host, strcspn(*host, "."));

		number_of(numbers, label);
	}
	for (const char *const *host = hosts; *host; host++)
		number_of(numbers, *host);
	masked = replace(g_strdup(text), NAME_PATTERN, replace_host, numbers);
	masked = replace(masked, COLONS_PATTERN, replace_colons, numbers);
	return replace(masked, IPV4_PATTERN, replace_ipv4, numbers);
}
