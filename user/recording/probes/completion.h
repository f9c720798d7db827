/* Stores the error completions that the probes in drivers and in providers report. */
#pragma once

#include <bpf/libbpf.h>

#include "completion_records.h"
#include "recording/probes/qp_tracker.h"

/* The request in the library's words. @qp may be NULL. A new reference. */
json_t *work_request__json(const struct raw_request *request, const struct owned_qp *qp);

/* A new reference, or NULL if @window is not known. */
json_t *raw_window__json(const struct raw_window *window);

/* How many completions @record stands for. It takes the count of flushes out of @flushes. */
uint64_t completion__take_count(const struct ring_completion *record, struct bpf_map *flushes);

/*
 * The event for @record, whose values are the library's by now. @qp is NULL if it is not known.
 * A new reference.
 */
json_t *completion__event(const struct ring_completion *record, struct owned_qp *qp,
			  uint64_t count);
