/* Small jobs on text that comes from users, recordings and strangers. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Appends @text with control characters, bidi overrides and invalid UTF-8 written as \xNN. */
void text__append_printable(GString *out, const char *text);

/* The same as a new string. The caller frees it. */
char *text__printable(const char *text);

/* Reads all of @text as an unsigned decimal or 0x number. */
bool text__parse_number(const char *text, uint64_t *number);

/* Reads a number followed by ns, us, ms or s. */
bool text__parse_duration(const char *text, uint64_t *ns);

/* Reads a number of bytes with an optional K, M or G (also KiB, MiB, GiB). */
bool text__parse_size(const char *text, uint64_t *bytes);

/* Finds the name that a mistyped @word most likely meant: zero it, set @word, offer each name. */
struct suggestion {
	const char *word;
	const char *best; /* NULL while nothing offered is close */
	size_t distance;
};

void suggestion__offer(struct suggestion *suggestion, const char *name);

/* " (did you mean 'x'?)", or "". The caller frees it. */
char *suggestion__hint(const struct suggestion *suggestion);
