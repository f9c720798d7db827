/*
 * Holds the origins' multi-kprobes. A return probe costs every call of its function, so those that
 * prove hot are swapped for probes on the function's error exits, while the recording goes on.
 */
#pragma once

#include "locate/origin/origin_plan.h"
#include "recording/capture/hooks.h"
#include "recording/capture/probe_set.h"

struct origin_bpf;
struct origin_swap;

struct origin_swap *origin_swap__new(void);

/* Has another thread place kprobes on the exits of @plan's common functions. It needs no BPF. */
void origin_swap__prepare(struct origin_swap *swap, const struct origin_plan *plan);

/*
 * Takes the loaded @skeleton, which stays the caller's. Unless @prepared is NULL, it arms those
 * kprobes, and adds their functions, which @prepared lists, to @swapped. The rest needs this first.
 */
void origin_swap__begin(struct origin_swap *swap, struct origin_bpf *skeleton,
			const GPtrArray *prepared, GHashTable *swapped);

/* Probes the returns of functions. One that the kernel refuses has false in @armed. */
int origin_swap__attach(struct origin_swap *swap, const uint64_t *addresses, size_t count,
			bool *armed);

/* Whether the last swap is still under way. */
bool origin_swap__is_busy(struct origin_swap *swap);

/*
 * Moves the hot functions that have exits in @plan from the table @probed to @swapped, and swaps
 * their probes in another thread. A function whose exits the kernel refuses keeps its return probe.
 */
void origin_swap__start(struct origin_swap *swap, const struct origin_plan *plan,
			GHashTable *probed, GHashTable *swapped, struct hooks *hooks);

/* The address of the EXIT_IMPLIED that holds for a call which @began then, or 0. */
uint64_t origin_swap__implied(const struct origin_swap *swap, GHashTable *swapped, uint64_t began);

/* Whether a call that ran between these times may have lost its return probes in a swap. */
bool origin_swap__cut_off(struct origin_swap *swap, uint64_t began, uint64_t ended);

/* Leaves the probes to @set, for removal. */
void origin_swap__free(struct origin_swap *swap, struct probe_set *set);
