/* A finding is something wrong that is no failed call, completion or event of its own. */
#pragma once

#include "recording/decode/event.h"

/*
 * A new EVENT_FINDING of @type, such as "hang", with the seq, time, process, device and object of
 * @near. @text says what was seen. Set its cause through event__diagnosis(), and add any other
 * evidence to its notes. It is a failure unless its "failed" is cleared.
 */
struct event *finding__new(const struct event *near, const char *type, const char *text);

/* Moves @finding to the @call that it is about, which `extract` and `--call` then find. */
void finding__tie(struct event *finding, const struct event *call);

/* Its type, borrowed, or NULL if @event is no finding. */
const char *finding__type(const struct event *event);
