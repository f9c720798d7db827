/* Makes calls and notes of what the probes in the libraries' functions see. */
#pragma once

#include "recording/probes/library_sites.h"

struct library_calls;

/* @sites, which outlives it, is the array that the probes' numbers refer to. */
struct library_calls *library_calls__new(struct capture *capture, const GArray *sites);
void library_calls__free(struct library_calls *calls);

/* What the probes of @site need to know. */
struct library_probe library_site__probe(const struct library_site *site);

/* Takes every RING_LIBRARY_REQUEST and RING_REFUSAL. */
void library_calls__on_record(struct library_calls *calls, const struct ring_library_call *record);

/* Takes every call, and notes the sizes that the program asked if the provider sent others. */
void library_calls__on_call(struct library_calls *calls, struct record *call, uint32_t kernel_tid);

void library_calls__forget_thread(struct library_calls *calls, uint32_t kernel_tid);
