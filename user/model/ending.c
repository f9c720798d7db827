/* Writes, reads and words the end of a process. */
#include "model/ending.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "util/json.h"

char *ending__describe(const struct ending *ending)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%s (pid %u) ", ending->comm, ending->pid);
	if (!ending->signal)
		g_string_append_printf(text, "exited with status %d", ending->status);
	else if (!ending->exited || ending__was_requested(ending))
		g_string_append(text, "was interrupted by ");
	else
		g_string_append(text, "was killed by ");
	if (sigabbrev_np(ending->signal))
		g_string_append_printf(text, "SIG%s", sigabbrev_np(ending->signal));
	else if (ending->signal)
		g_string_append_printf(text, "signal %d", ending->signal);
	if (ending->address)
		g_string_append_printf(text, " at address 0x%" PRIx64, ending->address);
	return g_string_free(text, FALSE);
}

json_t *ending__write(const struct ending *ending)
{
	g_autofree char *text = ending__describe(ending);
	json_t *json = json_pack("{ss sI so sb si so}", "kind", ending->exited ? "exit" : "signal",
				 "pid", (json_int_t)ending->pid, "comm", json__string(ending->comm),
				 "first", ending->first, ending->signal ? "signal" : "exit_status",
				 ending->signal ?: ending->status, "text", json__string(text));

	if (ending->address)
		json__put(json, "address", json__format("0x%" PRIx64, ending->address));
	return json;
}

bool ending__read(struct ending *ending, const json_t *json)
{
	bool exited = json__is_text(json, "kind", "exit");

	if (!exited && !json__is_text(json, "kind", "signal"))
		return false;
	*ending = (struct ending){
		.pid = (uint32_t)json__number(json, "pid", 0),
		.comm = json__text(json, "comm", "a process"),
		.exited = exited,
		.first = json__flag(json, "first"),
		.status = (int)json__number(json, "exit_status", 0),
		.signal = (int)json__number(json, "signal", 0),
		.address = g_ascii_strtoull(json__text(json, "address", ""), NULL, 0),
	};
	return true;
}

bool ending__was_requested(const struct ending *ending)
{
	return ending->signal == SIGINT || ending->signal == SIGTERM || ending->signal == SIGHUP ||
	       ending->signal == SIGQUIT;
}

bool signal__is_crash(int signal)
{
	return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGILL ||
	       signal == SIGFPE;
}
