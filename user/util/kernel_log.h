/* Reads what the kernel logs from now on, with kernel addresses removed. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum kernel_line_kind {
	KERNEL_LINE_OTHER,
	KERNEL_LINE_RDMA, /* from the RDMA core or a driver */
	KERNEL_LINE_TROUBLE, /* the headline of a WARNING, a BUG, an oops or a hung task */
	KERNEL_LINE_FRAME, /* a line of a stack trace */
};

struct kernel_line {
	enum kernel_line_kind kind;
	int level; /* 0 (emergency) to 7 (debug) */
	uint64_t time_ns; /* by the log's clock, which can drift from CLOCK_MONOTONIC */
	char text[1024];
};

struct kernel_log;

/* Fails where the log is closed to this user (kernel.dmesg_restrict). */
int kernel_log__open(struct kernel_log **log);

/* False when no line is waiting. It never blocks. */
bool kernel_log__next(struct kernel_log *log, struct kernel_line *line);

/*
 * Reads every waiting line. Returns the first headline of trouble, which the caller frees, or NULL.
 */
char *kernel_log__trouble(struct kernel_log *log);

/* Takes NULL too. */
void kernel_log__close(struct kernel_log *log);

/* Reads one @record of /dev/kmsg. False if it is malformed. */
bool kernel_line__parse(struct kernel_line *line, const char *record);

/* A number that rises when the kernel has an oops. */
uint64_t kernel_log__oopses(void);
