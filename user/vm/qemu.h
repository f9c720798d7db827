/* One QEMU process and the channels into its guest. */
#pragma once

#include <sys/types.h>

#include "vm/mlx5/model.h"
#include "vm/options.h"

/* What the machine is built from. */
struct machine {
	const struct vm_options *options;
	const char *run_directory; /* filled by host/prepare */
	const char *share; /* the writable directory */
	int network; /* a socket to the other guest of a pair, else -1 */
	int console; /* takes the kernel's console and QEMU's own words */
	enum mlx5_protocol card_protocol;
};

enum qemu_memory {
	QEMU_MEMORY_FRESH,
	QEMU_MEMORY_SAVED, /* lives in the file, for a snapshot to keep */
	QEMU_MEMORY_RESTORED, /* is a private copy of the file; QEMU waits for the devices' state */
};

struct qemu {
	pid_t pid;
	pid_t card; /* the mlx5 model, or 0 */
	int monitor;
	int control; /* lines, with guest/init and guest/request-module */
	int agent; /* messages, with the agent */
};

/* Finds out how this QEMU can be given the machine's device, or fails with why it cannot. */
int machine__fit_device(struct machine *machine);

/* Starts QEMU. After success, qemu__stop() is due; it does nothing a second time. */
int qemu__start(struct qemu *qemu, const struct machine *machine, enum qemu_memory memory,
		const char *memory_file);
void qemu__stop(struct qemu *qemu);

/* Waits until guest/init has done all that is the same in every run. */
int qemu__wait_booted(struct qemu *qemu);

/* Writes the state of everything but memory to @fd, or reads it and resumes the guest. */
int qemu__save(struct qemu *qemu, int fd);
int qemu__restore(struct qemu *qemu, int fd);

/* A text that differs between machines whose snapshots do not fit each other. The caller frees. */
char *machine__identity(const struct machine *machine);
