/* One failure with all that is known of it: what was asked, who refused it, why, and the fix. */
#pragma once

#include "diagnosis/summary/summary.h"
#include "render/text_writer.h"

/* The title and its rows. With @name_host, the title says on which host it happened. */
void failure__add(struct text_writer *writer, const struct failure_group *group, bool name_host);

/* The rows for an origin, which may be NULL, and for a "call_site" note. */
void failure__add_origin(struct text_writer *writer, const struct origin *origin);
void failure__add_callers(struct text_writer *writer, const json_t *frames);

/* The same, with the offset that tells two calls in one function apart. */
void failure__add_call_site(struct text_writer *writer, const json_t *frames);

/* Continues a heading with " in test_x (app, pid 7, call 12)". */
void failure__add_place(struct text_writer *writer, const struct event *event, bool name_host);
