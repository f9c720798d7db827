/* Makes recordings from lines of text, by writing fields where the table of verbs says they lie. */
#pragma once

#include "recording/decode/event.h"

/*
 * Each line is a call, "create_cq cqe=32 => cq=1" or "create_cq cqe=0 => EINVAL", with numbers for
 * handles. Among the arguments, @tid=N, @file=N and @form=N say how it was made, and a JSON object
 * at the end is its notes. A line "host {...}", "process {...}" or "event {...}" is that record.
 * Returns the decoded events, which the caller unrefs, and if @live is not NULL the objects that
 * lived at the last of them, with their histories, until the next call of this function.
 */
GPtrArray *forge__decode(const char *const *lines, GPtrArray **live);

#define FORGE(...) forge__decode((const char *[]){ __VA_ARGS__, NULL }, NULL)

static inline struct event *event_at(const GPtrArray *events, guint index)
{
	return index < events->len ? events->pdata[index] : NULL;
}
