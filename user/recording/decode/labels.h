/* Keeps an injected fault labelled as such on the events that are derived from its call. */
#pragma once

#include "recording/decode/event.h"
#include "util/json.h"

static inline void event__copy_labels(struct event *derived, const struct event *call)
{
	static const char *const labels[] = { "injected", "backend", "rule" };

	for (size_t i = 0; i < G_N_ELEMENTS(labels); i++)
		json__put(derived->notes, labels[i], json_incref(json__at(call->notes, labels[i])));
}
