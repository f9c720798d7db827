/* Chooses the calls and events of a recording that the flight recorder keeps. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct flight_plan;

/* How much to keep. */
struct flight_budget {
	unsigned incidents; /* failures, kernel warnings and host changes */
	unsigned context; /* calls and events on each side of one */
	unsigned recent; /* calls and events at the end */
	unsigned objects; /* the newest of those that lived at an incident, or live at the end */
};

int flight_plan__read(struct flight_plan **out, const char *path);
void flight_plan__free(struct flight_plan *plan);

/* Chooses afresh. Returns how many failures are not kept. */
uint64_t flight_plan__choose(struct flight_plan *plan, const struct flight_budget *budget);

bool flight_plan__keeps(const struct flight_plan *plan, uint64_t seq);
