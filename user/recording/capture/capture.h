/* The capture as its owner drives it: one set of hooks, and any number of runs, one at a time. */
#pragma once

#include "recording/capture/instrument.h"

struct capture_run {
	struct instrument *const *instruments; /* NULL-terminated */
	void (*store)(void *context, const struct record *record); /* NULL to store nothing */
	void *context;
	bool all_call_sites;
	bool creation_sites; /* a far cheaper way, for the calls that make objects */
};

struct capture_totals {
	uint64_t calls;
	uint64_t doorbells;
	uint64_t lost;
	int crash_signal; /* the first of SEGV, BUS, ABRT, ILL and FPE to end a followed process */
};

int capture__open(struct capture **result, enum hook_kind kind);
void capture__close(struct capture *capture);

/* Starts the run's clock. @run must last until capture__end(), which must follow. */
void capture__begin(struct capture *capture, const struct capture_run *run);

/* Arms the instruments in order. */
int capture__arm(struct capture *capture);

/* Follows the process @pid, whose pidfd is @pidfd, with what it starts from now on. */
int capture__follow(struct capture *capture, pid_t pid, int pidfd);

/* The same for a process that was running already. Any number may be attached to in one run. */
int capture__attach(struct capture *capture, pid_t pid, int pidfd);
void capture__follow_all(struct capture *capture);
bool capture__follows(const struct capture *capture, pid_t pid, int pidfd);

/* Whether a device file that was used in this run is still open. It drains the ring. */
bool capture__has_open_files(struct capture *capture);

/* Readable when capture__drain() is due. Not every record makes it so. */
int capture__fd(const struct capture *capture);

/* Takes a batch of records from the ring. Returns true if more are waiting. */
bool capture__drain(struct capture *capture);

/* Periodic work, for a few times a second. */
void capture__idle(struct capture *capture);

/* Takes the last records, disarms the instruments, and follows nobody any more. */
void capture__end(struct capture *capture, struct capture_totals *totals);
