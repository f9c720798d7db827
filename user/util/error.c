/* Keeps each thread's last error message, and passes notices on to whoever prints them. */
#include "util/error.h"

#include <stdarg.h>
#include <string.h>

static GPrivate message = G_PRIVATE_INIT(g_free);
static void (*notice_sink)(const char *text);

static G_GNUC_PRINTF(2, 0) void set_message(const char *suffix, const char *format, va_list args)
{
	g_autofree char *head = g_strdup_vprintf(format, args);

	g_private_replace(&message, g_strjoin(": ", head, suffix, NULL));
}

int fail(int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_message(NULL, format, args);
	va_end(args);
	return err;
}

int fail_errno(int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_message(strerror(-err), format, args);
	va_end(args);
	return err;
}

int fail_context(int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_message(error__text(), format, args);
	va_end(args);
	return err;
}

const char *error__text(void)
{
	const char *text = g_private_get(&message);

	return text ? text : "unknown error";
}

void notice(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	if (!notice_sink)
		return;
	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	notice_sink(text);
}

void notice__set_sink(void (*sink)(const char *text))
{
	notice_sink = sink;
}
