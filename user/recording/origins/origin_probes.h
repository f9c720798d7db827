/* An instrument that watches functions return errors, and notes the origin of each failed call. */
#pragma once

#include "model/origin.h"
#include "recording/capture/instrument.h"

/*
 * @how goes into the notes. With @path, a set of addresses as pointers that stays the caller's,
 * only those functions of the plan are probed. The probes stay over several runs of one recorder.
 * Unless it is @required, a failure to arm it is only a notice().
 */
struct instrument *origin_probes__new(enum origin_how how, GHashTable *path, bool required);

/*
 * Keeps the probes off a software driver's posts and polls, which the kernel's own users run for
 * each I/O. A program's post that fails then has no origin. Call it before the first run.
 */
void origin_probes__spare_messages(struct instrument *instrument);

/*
 * Lets functions that prove hot have probes on their error exits, in place of those on their
 * returns, and the common ones @from_start. That takes a while in another thread, so call this
 * early. It does not go with sparing messages: exits leave out the errors of probed callees.
 */
void origin_probes__use_exits(struct instrument *instrument, bool from_start);

/* Whether a call failed while the probes for a newly loaded module were not yet in place. */
bool origin_probes__missed_calls(const struct instrument *instrument);

void origin_probes__free(struct instrument *instrument);
