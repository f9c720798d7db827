/* One failure with all that is known of it: what was asked, who refused it, why, and the fix. */
#pragma once

#include "diagnosis/summary/summary.h"
#include "render/text_writer.h"

/* The title and its rows. With @name_host, the title says on which host it happened. */
void failure__add(struct text_writer *writer, const struct failure_group *group, bool name_host);

/* The rows for an origin, which may be NULL, and for a "call_site" note. */
void failure__add_origin(struct text_writer *writer, const struct origin *origin);
void failure__add_callers(struct text_writer *writer, const json_t *frames);
