/* What kept a process from a device before it could open one, and the JSON form of that. */
#pragma once

#include <stdint.h>

#include "model/cause.h"
#include "model/device.h"

#define DEVICE_DIRECTORY "/dev/infiniband/"

/* In the order in which libibverbs meets them. */
enum obstacle_kind {
	OBSTACLE_NONE,
	OBSTACLE_NO_DEVICE,
	OBSTACLE_NAMESPACE,
	OBSTACLE_NO_UVERBS,
	OBSTACLE_NO_NODE,
	OBSTACLE_DIRECTORY,
	OBSTACLE_NO_PROVIDER,
	OBSTACLE_NO_DESCRIPTOR,
};

/* An event of the kind "obstacle". Its strings are borrowed, and may be NULL. */
struct obstacle {
	enum obstacle_kind kind;
	const char *device;
	const char *node; /* "uverbs0" */
	const char *provider; /* the one that the device needs: "rxe" */
	int64_t open_files; /* RLIMIT_NOFILE */
	int64_t usable; /* how many other devices libibverbs could list */
	bool process_failed;
};

/* What is in the way of @device if stat() of its node gave @err, or else if it is not listed. */
struct obstacle obstacle__before(const struct device *device, int err);

json_t *obstacle__write(const struct obstacle *obstacle);

/* False if @json, which may be NULL or a stranger's, is another kind of event. */
bool obstacle__read(struct obstacle *obstacle, const json_t *json);

void obstacle__explain(const struct obstacle *obstacle, struct cause *cause);

/* Why a node gave @err to the user @uid before its driver saw the open. False if that is unknown.
 */
bool node__explain_refusal(int err, int64_t uid, struct cause *cause);
