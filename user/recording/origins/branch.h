/* Arms a plan's probes in the running kernel, and collects their hits for each thread. */
#pragma once

#include "locate/path/probe.h"
#include "recording/capture/instrument.h"

struct branches;

/* Loads the BPF program, for every later run of @capture. */
int branches__open(struct branches **out, struct capture *capture);

/* Takes NULL too. */
void branches__close(struct branches *branches);

/* Arms what is pending in @plan, which must outlive @branches. Earlier probes stay armed. */
int branches__arm(struct branches *branches, struct plan *plan, bool in_any_thread);

/* Takes any ring record, and keeps it if it is a hit. */
void branches__add_record(struct branches *branches, const void *data, size_t size);

/*
 * The hits of a thread since this was last asked, as struct hit; the caller unrefs the array.
 * NULL if some were lost.
 */
GArray *branches__take_hits(struct branches *branches, uint32_t kernel_tid);

/* The same for a whole run that was armed for any thread: those of one thread, then the next's. */
GArray *branches__take_all_hits(struct branches *branches);
