/* An event on one line. A call reads as it would in a scenario. */
#pragma once

#include "recording/decode/event.h"
#include "render/text_writer.h"

/* "qp1 = create_qp pd=pd1 ... => qp_num=17", or what any other event says. */
void line__add_event(struct text_writer *writer, const struct event *event);

/* The same, and a call always has its result and its duration. */
void line__add_timed(struct text_writer *writer, const struct event *event);

/* A successful call without the reply, unless that is all it has to say. */
void line__add_briefly(struct text_writer *writer, const struct event *call);

/* " pd=pd1 qp_type=RC ...", with the fields that are zero, since one may be at fault. */
void line__add_arguments(struct text_writer *writer, const struct event *call);

/* A completion's status or an event's type, or NULL. */
const char *line__outcome(const struct event *event);

/* "injected by RULE (BACKEND)", or NULL. The caller frees it. */
char *line__injection(const struct event *event);
