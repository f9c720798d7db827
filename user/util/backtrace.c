/* Takes the traces of BPF trampolines out of a backtrace. */
#include "util/backtrace.h"

#include <glib.h>

/* The second line is the tracer's hook. On x86 it ends at offset 5 or 9, where no call can. */
#define HOOK_FRAMES "^.*bpf_trampoline.*\\n.*\\+0x[59]/.*\\n?"

char **backtrace__lines(const char *text)
{
	static GRegex *hook;
	g_autofree char *plain = NULL;

	hook = hook ?: g_regex_new(HOOK_FRAMES, G_REGEX_MULTILINE | G_REGEX_RAW, 0, NULL);
	plain = g_regex_replace_literal(hook, text, -1, 0, "", 0, NULL);
	return g_strsplit(plain, "\n", -1);
}
