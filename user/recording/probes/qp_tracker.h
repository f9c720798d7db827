/* Who owns each QP and device file: an error seen in a driver says nothing of its process. */
#pragma once

#include <glib.h>

#include "drivers/driver.h"
#include "model/network.h"
#include "recording/capture/instrument.h"

struct owned_qp {
	const char *device; /* interned */
	uint32_t qp_num;
	uint32_t pid;
	uint32_t file; /* 0 if it is older than the recording */
	uint32_t handle;
	uint32_t type;
	uint32_t dest_qp_num;
	bool stopped; /* the program moved it to the error state itself */
	bool failed_receive; /* its latest error was a receive's, whose buffers are not known yet */
	uint64_t failed_wr_id;
	bool reported; /* the error that it is in has been recorded */
	bool seen_stopping; /* @found_failed is the very moment, from a probe in the driver */
	uint64_t found_failed; /* when it was found in the error state, until that is settled */
};

struct qp_tracker;

struct qp_tracker *qp_tracker__new(struct capture *capture);
void qp_tracker__free(struct qp_tracker *tracker);

/* Adopts the existing QPs of the processes that the capture has attached to. */
void qp_tracker__adopt(struct qp_tracker *tracker);

/* From now on, the file @number may have QPs whose creation was dropped in the kernel. */
void qp_tracker__lose_sight(struct qp_tracker *tracker, uint32_t number);

/* Takes every call of the followed processes. */
void qp_tracker__on_call(struct qp_tracker *tracker, const struct record *record);

/*
 * A QP was just found in the error state. The record that tells why may still be in the ring, so
 * the finding waits for qp_tracker__settle(), or until the program changes or destroys the QP.
 */
void qp_tracker__found_failed(struct qp_tracker *tracker, struct owned_qp *qp);

/* The same for a QP that a probe saw the driver stop at the time @when, for an unknown reason. */
void qp_tracker__saw_stop(struct qp_tracker *tracker, struct owned_qp *qp, uint64_t when);

/* Stores the findings that no record has accounted for. */
void qp_tracker__settle(struct qp_tracker *tracker);

/* The followed QP with this number, borrowed, or NULL. */
struct owned_qp *qp_tracker__qp(struct qp_tracker *tracker, const char *device, uint32_t qp_num);

/*
 * The same for a QP that has just had an error, which may also be one of those. Its pid is 0 if it
 * is gone, since nothing then says whose it was. It is valid until the next call.
 */
struct owned_qp *qp_tracker__failed_qp(struct qp_tracker *tracker, const char *device,
				       uint32_t qp_num);

/* A new array of the followed QPs of @pid with this number, borrowed. A 0 matches any. */
GPtrArray *qp_tracker__qps(struct qp_tracker *tracker, uint32_t pid, uint32_t qp_num);

/* The process that last used the file @number, or 0. */
uint32_t qp_tracker__file_pid(struct qp_tracker *tracker, uint32_t number);

/* The interned names of the devices that followed processes have used, as a set. Borrowed. */
GHashTable *qp_tracker__used_devices(const struct qp_tracker *tracker);

/* The devices of this host, as they were when it last met a new one. Borrowed. */
const struct network *qp_tracker__devices(const struct qp_tracker *tracker);

/* The generic driver for a device that is not known. */
const struct driver *qp_tracker__driver(const struct qp_tracker *tracker, const char *device);

/* How many devices of this host have @driver. @last, which may be NULL, gets one of their names. */
unsigned qp_tracker__count_devices(const struct qp_tracker *tracker, const struct driver *driver,
				   const char **last);

/* Whether this host has a device whose driver is not a software one. */
bool qp_tracker__has_hardware(const struct qp_tracker *tracker);

/* A new event of @kind, tied to @qp. */
json_t *owned_qp__event(const struct owned_qp *qp, const char *kind);
