/*
 * An instrument adds probes or faults to a capture. Its BPF programs share the capture's maps and
 * send their records down the same ring, so those of a thread arrive before that thread's call.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "model/process.h"
#include "recording/capture/hooks.h"
#include "recording/trace/record.h"

struct capture;
struct ring_header;
struct ring_stack;
struct verb;

/* Embed it in the instrument's own struct. Any hook may be NULL. */
struct instrument {
	/* It hooks the capture's own functions, and relies on being attached second. */
	bool after_capture;

	/* Loads and attaches, before the workload starts. */
	int (*arm)(struct instrument *self, struct capture *capture);

	/* The workload's first process exists, and waits until this returns. */
	void (*on_start)(struct instrument *self, pid_t pid);

	/* A ring record on a thread or a file, or of a type that the capture does not know. */
	void (*on_record)(struct instrument *self, const void *record, size_t size);

	/*
	 * A call is about to be stored: add to it through call__notes(). @kernel_tid is the thread
	 * as BPF programs see it.
	 */
	void (*on_call)(struct instrument *self, struct record *call, uint32_t kernel_tid);

	/*
	 * Whether on_call() and after_call() can do without a successful call of @verb that comes
	 * right after another of its thread, with no other record and no idle moment between.
	 */
	bool (*can_skip)(const struct verb *verb);

	/* That call has been stored, so events that are added now follow it. */
	void (*after_call)(struct instrument *self, uint32_t kernel_tid);

	/* An event is about to be stored, whichever instrument adds it. */
	void (*on_event)(struct instrument *self, const json_t *event);

	/* The ring has been drained: a few times a second, and once more after the workload. */
	void (*on_idle)(struct instrument *self);

	/* A kernel module was loaded during the run, and its functions can now be probed. */
	void (*on_module)(struct instrument *self, const char *name);

	/* Removes what arm() attached, and may still add events. The owner frees the instrument. */
	void (*disarm)(struct instrument *self);
};

/* The can_skip() of an instrument that needs no such call. */
bool instrument__skips_all(const struct verb *verb);

/* The notes of @call, made on first use. Borrowed. */
json_t *call__notes(struct record *call);

/* Between open and load: makes the maps of bpf/shared.h in @object be the capture's, and fits it to
 * the kernel. */
int capture__share_maps(struct capture *capture, struct bpf_object *object);

/* Stores an event {"kind", ...} that happened at the CLOCK_MONOTONIC time @when. Takes @event. */
void capture__add_event(struct capture *capture, uint64_t when, json_t *event);

/* Stores a call that the capture's own hooks cannot see. Takes @notes, which may be NULL. */
void capture__add_call(struct capture *capture, uint64_t when, const struct raw_call *call,
		       json_t *notes);

/*
 * Stores the @record of a kernel consumer's call, which began at @header, with what the kernel
 * logged and, if it failed, the network in @namespace: 0 stands for the recorder's. Takes its
 * notes.
 */
void capture__add_consumer_call(struct capture *capture, struct record *record,
				const struct ring_header *header, uint32_t namespace);

/*
 * The pid and tid in the recording of the thread in a ring header. False if it has made no call
 * and was not announced through bpf/identity.h.
 */
bool capture__find_thread(const struct capture *capture, uint32_t kernel_tid, uint32_t *pid,
			  uint32_t *tid);

/* The facts about that thread's process. Borrowed, and never NULL. */
const struct process *capture__process(const struct capture *capture, uint32_t kernel_tid);

struct mappings *capture__mappings(const struct capture *capture);

/* Takes the call site of the stack that this thread has just sent, or gives NULL. */
json_t *capture__take_call_site(struct capture *capture, uint32_t kernel_tid);

/* See unwinder__call_site(). */
json_t *capture__unwind(struct capture *capture, uint32_t pid, const struct ring_stack *stack,
			json_t *library);

/* The device ("rxe0", interned) of a uverbs file numbered by bpf/shared.h, or NULL. */
const char *capture__file_device(struct capture *capture, uint32_t number);

/* Replaces the top-level keys of the host facts that @facts has. Takes @facts. */
void capture__add_host_facts(struct capture *capture, json_t *facts);

/* Whether @pid, which was running already, is followed. From on_start() on. */
bool capture__attached_to(const struct capture *capture, uint32_t pid);

/* What the kernel drops. It is zeros, and drops nothing, until an instrument fills it in. */
struct sieve *capture__sieve(const struct capture *capture);

/* For choosing between fentry and kprobes as the capture did, and for reporting a missing hook. */
struct hooks *capture__hooks(const struct capture *capture);

/* How often to ask for skips, which takes a system call for each hook. */
#define SKIPS_INTERVAL (5 * NS_PER_S)

/* Adds hits of an instrument's hooks that the kernel skipped to the run's losses. */
void capture__count_skips(struct capture *capture, uint64_t count);

/* A count that rises whenever any BPF program finds the ring full. */
uint64_t capture__kernel_losses(const struct capture *capture);

/* The CLOCK_MONOTONIC time at which the run's time_ns is 0. */
uint64_t capture__start_time(const struct capture *capture);

/* The CLOCK_MONOTONIC time @when as a time_ns of the recording. */
uint64_t capture__time(const struct capture *capture, uint64_t when);
