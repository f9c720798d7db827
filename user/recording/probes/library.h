/* The probes in libibverbs, its providers and librdmacm. */
#pragma once

#include "recording/probes/library_sites.h"
#include "recording/probes/qp_poller.h"

struct library_probes;

/* What the probes work with. It outlives them. */
struct library_context {
	struct capture *capture;
	struct qp_tracker *tracker;
	struct qp_poller *poller;
	const struct completion_hooks *hooks; /* or NULL; what they see is not recorded again */
};

int library_probes__arm(struct library_probes **result, const struct site_choice *choice,
			const struct library_context *context);

/* Tells the user and the recording that @what goes unseen, for the reason in error__text(). */
void library_probes__report_missing(struct capture *capture, const char *what);

void library_probes__on_record(struct library_probes *probes, const struct ring_header *record);

/* Takes every call, and may add to its notes. */
void library_probes__on_call(struct library_probes *probes, struct record *call,
			     uint32_t kernel_tid);

/* Takes NULL too. */
void library_probes__disarm(struct library_probes *probes);
