/* Small jobs on text that comes from users, recordings and strangers. */
#include "util/text.h"

#include <string.h>

#define LONGEST_SUGGESTED 64

struct unit {
	const char *suffix;
	uint64_t factor;
};

void text__append_printable(GString *out, const char *text)
{
	while (*text) {
		gunichar c = g_utf8_get_char_validated(text, -1);
		bool valid = g_unichar_validate(c);
		const char *end = valid ? g_utf8_next_char(text) : text + 1;

		if (valid && g_unichar_isprint(c) && (c == ' ' || !g_unichar_isspace(c))) {
			g_string_append_len(out, text, end - text);
			text = end;
		}
		for (; text < end; text++)
			g_string_append_printf(out, "\\x%02x", (unsigned char)*text);
	}
}

char *text__printable(const char *text)
{
	GString *out = g_string_new(NULL);

	text__append_printable(out, text);
	return g_string_free(out, FALSE);
}

char *text__shell_word(const char *word)
{
	const char *plain = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_";

	return *word && !word[strspn(word, plain)] ? g_strdup(word) : g_shell_quote(word);
}

void text__add_words(GStrvBuilder *builder, char *const *words)
{
	while (*words)
		g_strv_builder_add(builder, *words++);
}

bool text__parse_number(const char *text, uint64_t *number)
{
	bool hex = !g_ascii_strncasecmp(text, "0x", 2);

	return g_ascii_string_to_unsigned(text + (hex ? 2 : 0), hex ? 16 : 10, 0, UINT64_MAX,
					  number, NULL);
}

/* @fraction is the digits after the point. What is less than one of the smallest unit is dropped.
 */
static uint64_t scale_fraction(const char *fraction, size_t digits, uint64_t factor)
{
	uint64_t scaled = 0;

	while (digits--)
		scaled = (scaled + (uint64_t)(fraction[digits] - '0') * factor) / 10;
	return scaled;
}

/* "1.000" could be one or a thousand, so only a unit larger than the smallest takes a point. */
static bool parse_with_unit(const char *given, const struct unit *units, uint64_t *number)
{
	g_autofree char *text = g_strstrip(g_ascii_strdown(given, -1));
	bool hex = g_str_has_prefix(text, "0x");
	size_t whole = strspn(text, hex ? G_CSET_DIGITS "xabcdef" : G_CSET_DIGITS);
	bool point = !hex && text[whole] == '.';
	const char *fraction = text + whole + point;
	size_t digits = strspn(fraction, G_CSET_DIGITS);
	const char *suffix = fraction + digits + strspn(fraction + digits, " ");
	uint64_t part;

	while (units->suffix && strcmp(units->suffix, suffix) != 0)
		units++;
	if (!units->suffix || (point && (!digits || units->factor == 1)))
		return false;
	part = scale_fraction(fraction, digits, units->factor);
	text[whole] = '\0';
	return text__parse_number(point && !whole ? "0" : text, number) &&
	       !__builtin_mul_overflow(*number, units->factor, number) &&
	       !__builtin_add_overflow(*number, part, number);
}

bool text__parse_duration(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", 1000 },
		{ "\u00b5s", 1000 },
		{ "ms", 1000000 },
		{ "s", 1000000000 },
		{ "sec", 1000000000 },
		{ "min", 60000000000 },
		{ NULL, 0 },
	};

	return parse_with_unit(text, units, ns);
}

bool text__parse_size(const char *text, uint64_t *bytes)
{
	static const struct unit units[] = {
		{ "", 1 },	    { "b", 1 },	       { "k", 1 << 10 },   { "kb", 1 << 10 },
		{ "kib", 1 << 10 }, { "m", 1 << 20 },  { "mb", 1 << 20 },  { "mib", 1 << 20 },
		{ "g", 1 << 30 },   { "gb", 1 << 30 }, { "gib", 1 << 30 }, { NULL, 0 },
	};

	return parse_with_unit(text, units, bytes);
}

/* Levenshtein distance, ignoring case. @b is at most LONGEST_SUGGESTED long. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t row[LONGEST_SUGGESTED + 1];
	size_t width = strlen(b);

	for (size_t j = 0; j <= width; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= width; j++) {
			size_t swap = diagonal + (g_ascii_tolower(*a) != g_ascii_tolower(b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(swap, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[width];
}

void suggestion__offer(struct suggestion *suggestion, const char *name)
{
	size_t length = strlen(suggestion->word);
	size_t distance;

	if (length > LONGEST_SUGGESTED)
		return;
	distance = edit_distance(name, suggestion->word);
	/* People leave out the "cap." or "ah_attr.grh." in front of a field. */
	for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.'))
		distance = MIN(distance, edit_distance(dot + 1, suggestion->word));
	if (distance <= 1 + length / 4 && (!suggestion->best || distance < suggestion->distance)) {
		suggestion->best = name;
		suggestion->distance = distance;
	}
}

char *suggestion__hint(const struct suggestion *suggestion)
{
	if (!suggestion->best)
		return g_strdup("");
	return g_strdup_printf(" (did you mean '%s'?)", suggestion->best);
}
