/* What a running trace asks of the kernel beyond a recording. g_free() each instrument. */
#pragma once

#include "diagnosis/summary/filter.h"
#include "recording/capture/instrument.h"
#include "reproduction/experiment/recorder.h"
#include "sieve.h"

/* Gives @viewer a RECORD_UNFINISHED for each call that has not returned after @patience_ns. */
struct instrument *blocked_calls__new(struct viewer *viewer, uint64_t patience_ns);

/*
 * Has the kernel drop successes that @filter hides, and gives @viewer a RECORD_UNSEEN where objects
 * change unseen. Without @driver_hooks, rxe and siw count as hardware.
 */
struct instrument *sieve__new(struct viewer *viewer, const struct filter *filter,
			      bool driver_hooks);

/* The rule of that instrument for @verb. @polls_qps says that every call on a QP is needed. */
struct sieve_rule sieve__rule(const struct filter *filter, const struct verb *verb, bool polls_qps);
