/* Small jobs on text that comes from users, recordings and strangers. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Inside a function like printf(): what its @format and arguments make, as a new string. */
#define FORMAT_ARGUMENTS(format)                               \
	({                                                     \
		va_list args_;                                 \
		va_start(args_, format);                       \
		char *text_ = g_strdup_vprintf(format, args_); \
		va_end(args_);                                 \
		text_;                                         \
	})

/* Appends @text with control characters, bidi overrides and invalid UTF-8 written as \xNN. */
void text__append_printable(GString *out, const char *text);

/* The same as a new string. The caller frees it. */
char *text__printable(const char *text);

/* @word for a command that we suggest: quoted if a shell would change it. The caller frees it. */
char *text__shell_word(const char *word);

/* g_strv_builder_addv(), which GLib 2.68 lacks. */
void text__add_words(GStrvBuilder *builder, char *const *words);

/* Reads all of @text as an unsigned decimal or 0x number. */
bool text__parse_number(const char *text, uint64_t *number);

/* Reads a time such as "50ms" or "0.5s", in ns, us, ms, s or min and in any letter case. */
bool text__parse_duration(const char *text, uint64_t *ns);

/* Reads a number of bytes such as "4096", "64KB" or "1.5M". K, KB and KiB all mean 1,024. */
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
