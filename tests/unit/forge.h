/* Makes recordings from lines of text, by writing fields where the table of verbs says they lie. */
#pragma once

#include "recording/decode/decoder.h"

/*
 * Each line is a call, "create_cq cqe=32 => cq=1" or "create_cq cqe=0 => EINVAL", with numbers for
 * handles. Among the arguments, @tid=N, @file=N and @form=N say how it was made, and a JSON object
 * at the end is its notes. A line "host {...}", "process {...}" or "event {...}" is that record.
 * Returns the decoded events, which the caller unrefs.
 */
GPtrArray *forge__decode(const char *const *lines);

/* Only writes them as the recording @path, after a record that puts file 1 on dev0. */
void forge__write(const char *path, const char *const *lines);

/* The decoder that has just returned the last of them, until the next call of forge__decode(). */
const struct decoder *forge__decoder(void);

#define FORGE(...) forge__decode((const char *[]){ __VA_ARGS__, NULL })

static inline struct event *event_at(const GPtrArray *events, guint index)
{
	return index < events->len ? events->pdata[index] : NULL;
}
