/* Keeps each thread's last error message, and passes notices on to whoever prints them. */
#include "util/error.h"

#include <string.h>

#include "util/text.h"

static GPrivate message = G_PRIVATE_INIT(g_free);
static void (*notice_sink)(const char *text);

/* Takes @head. @tail may be NULL, or the message that this one replaces. */
static int set_message(int err, char *head, const char *tail)
{
	g_private_replace(&message, g_strjoin(": ", head, tail, NULL));
	g_free(head);
	return err;
}

int fail(int err, const char *format, ...)
{
	return set_message(err, FORMAT_ARGUMENTS(format), NULL);
}

int fail_errno(int err, const char *format, ...)
{
	return set_message(err, FORMAT_ARGUMENTS(format), strerror(-err));
}

int fail_context(int err, const char *format, ...)
{
	return set_message(err, FORMAT_ARGUMENTS(format), error__text());
}

const char *error__text(void)
{
	const char *text = g_private_get(&message);

	return text ? text : "unknown error";
}

void notice(const char *format, ...)
{
	g_autofree char *text = FORMAT_ARGUMENTS(format);

	if (notice_sink)
		notice_sink(text);
}

void notice__set_sink(void (*sink)(const char *text))
{
	notice_sink = sink;
}
