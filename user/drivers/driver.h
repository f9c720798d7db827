/*
 * What verbtrace knows of one driver: what its numbers mean, and where it differs from the others.
 * Nothing here may say where a check is. A device whose driver has no file gets generic_driver.
 */
#pragma once

#include <stddef.h>

#include "completion_records.h"
#include "drivers/firmware.h"
#include "model/device.h"
#include "verbs/wire.h"

enum hook_sees {
	SEES_OTHER,
	SEES_COMPLETIONS, /* so that nothing else need look for this driver's errors */
	SEES_FAILED_SENDS, /* each just before its completion, which lacks the request */
};

/* A kprobe or a tracepoint that runs a program of bpf/driver_NAME.h. */
struct hook {
	const char *module;
	const char *function;
	const char *program;
	enum hook_sees sees;
	const char *shows; /* what goes unrecorded without it, in the plural */
	const struct hook *otherwise; /* what to attach if this cannot be, or NULL */
};

/* A member of a kernel structure whose offset a hook reads from a slot of struct kernel_layout. */
struct layout_member {
	size_t slot;
	const char *type;
	const char *path;
};

#define LAYOUT_MEMBER(slot, type, path)                            \
	{                                                          \
		offsetof(struct kernel_layout, slot), #type, #path \
	}

enum queues {
	OF_SENDS = 1,
	OF_RECEIVES = 2,
	OF_BOTH = OF_SENDS | OF_RECEIVES,
};

/* What holds the status of a request before it completes. It has one of the three groups below. */
struct status_place {
	enum queues queues;
	const char *type, *path; /* a member, found by BTF */
	size_t offset; /* a member of a struct of the user ABI */
	const char *function; /* an argument of a hook's function, from 0 */
	int argument;
};

/* A counter of a port, in sysfs, that rises with each request that fails with @status. */
struct status_counter {
	const char *name;
	enum ibv_wc_status status;
};

/* Capabilities as the firmware reports them: a byte of the struct @layout stands for a bit. */
struct capability_page {
	const char *pointer; /* how the name of the driver's pointer to them ends */
	const char *layout;
};

#define DIGEST_PARTS 3

/* Parts that stand for bytes of a vendor's method that may not be stored, and the room for them. */
struct digest {
	size_t count;
	struct raw_part parts[DIGEST_PARTS];
	uint8_t bytes[DIGEST_PARTS][128];
};

struct driver {
	const char *name;
	enum rdma_driver_id ids[2];
	const char *modules[4]; /* that hold its code, the one nearest to ib_core first */

	/* It has no hardware: the kernel works the queues, and sees every error. */
	bool software;

	/* If it vets its own commands to the firmware under SR-IOV: how SR-IOV is turned off. */
	const char *without_sriov;

	/* Each list ends with an empty entry. Lists and functions may be NULL. */
	const struct hook *hooks;
	const struct layout_member *layout; /* in its first module */
	const struct status_counter *counters;
	const struct status_place *statuses;
	const struct capability_page *capability_pages;
	const struct firmware *firmware;

	const struct verb *methods; /* its private ones */
	/* The verb of one of its private methods, with places of FORM_PLAIN, or NULL. */
	const struct verb *(*identify)(const struct raw_call *call);
	/* Fills the zeroed @digest from @call, whose parts still have all their bytes. */
	void (*sum_up)(const struct raw_call *call, struct digest *digest);

	const char *const *overwritten; /* replies that its provider replaces: "VERB FIELD" */

	/* A port's counters of retries after a timeout, and after "receiver not ready". Or NULL. */
	const char *timeout_counter, *rnr_counter;
	bool retries_for_ever; /* with retry_cnt=7, which the standard allows only of rnr_retry */

	/* Turns the status and the opcode that its hooks report into the library's. */
	void (*translate_completion)(struct ring_completion *record);
	size_t error_syndrome; /* where an error entry of a CQ has the byte that tells why, or 0 */
	bool read_loses_remote_address; /* its hooks see a failed read without address and key */

	/*
	 * Whether its provider makes the call @failed only to learn what is supported. @next is the
	 * thread's next call, or NULL.
	 */
	bool (*is_probe)(const struct raw_call *failed, const struct raw_call *next);
};

extern const struct driver generic_driver, mlx4_driver, mlx5_driver, qedr_driver, rdmavt_driver,
	rxe_driver, siw_driver;

#define for_each_driver(it) \
	for (const struct driver *it = driver__next(NULL); (it); (it) = driver__next(it))
#define for_each_hook(it, list) for (const struct hook *it = (list); (it) && (it)->module; (it)++)

/* The driver after @driver, or the first for NULL. The generic one is not among them. */
const struct driver *driver__next(const struct driver *driver);

/* These never give NULL. @device may be NULL. */
const struct driver *driver__with_id(enum rdma_driver_id id);
const struct driver *driver__of(const struct device *device);

/* The driver that a vendor's method was meant for. The generic one for any other call. */
const struct driver *driver__called(const struct raw_call *call);

/* wire__identify(), for the methods of vendors too. */
const struct verb *call__identify(const struct raw_call *call, enum form *form);

/* Whether its provider gives the program a value of its own for this field of a reply. */
bool driver__overwrites(const struct driver *driver, const struct verb *verb,
			const struct field *reply);

/* The status whose completions @driver counts under @counter, or IBV_WC_SUCCESS if there is none.
 */
enum ibv_wc_status driver__counted_status(const struct driver *driver, const char *counter);
