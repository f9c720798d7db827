/* Picks the helpers that an emitted program needs out of helpers.inc. */
#include <string.h>

#include "reproduction/program/parts.h"

/* The assembler embeds the file, so that the helpers stay plain C and need no escapes. */
__asm__(".pushsection .rodata\n"
	"program_helpers_text: .incbin \"user/reproduction/program/helpers.inc\"\n"
	".byte 0\n"
	".popsection");
extern const char program_helpers_text[] __attribute__((visibility("hidden")));

/* Strings and comments may hold recorded text, which must not count as a call. */
static bool calls(const char *code, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = code; *at; at++) {
		if (*at == '"')
			at = strchr(at + 1, '"');
		else if (!strncmp(at, "/*", 2))
			at = strstr(at + 2, "*/");
		else if (!strncmp(at, name, length) && at[length] == '(' &&
			 (at == code || (!g_ascii_isalnum(at[-1]) && at[-1] != '_')))
			return true;
		if (!at)
			break;
	}
	return false;
}

void program__add_helpers(GString *out, const char *body)
{
	g_auto(GStrv) helpers = g_strsplit(program_helpers_text, "\n//: ", -1);
	g_autoptr(GString) chosen = g_string_new(NULL);

	for (unsigned i = g_strv_length(helpers); --i;) {
		char *name = helpers[i];
		char *text = strchr(name, '\n');

		*text++ = '\0';
		if (calls(body, name) || calls(chosen->str, name)) {
			g_string_prepend(chosen, "\n\n");
			g_string_prepend(chosen, g_strchomp(text));
		}
	}
	g_string_append(out, chosen->str);
}
