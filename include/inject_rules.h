/* Rules as the injector's BPF programs match them, and the records with which they answer. */
#pragma once

#include "consumer_records.h"
#include "inject_module.h"
#include "records.h"

#define INJECT_MAX_RULES 32 /* a set of rules is the bits of a __u32 */
#define INJECT_MAX_TESTS 20
#define INJECT_MAX_PATCHES 8
#define INJECT_FORMS 3
#define INJECT_DEVICE_WORDS 8
#define RING_ROUTE_KERNEL 8 /* that of a rule for a kernel consumer */

enum comparison {
	COMPARE_EQUAL,
	COMPARE_UNEQUAL,
	COMPARE_AT_MOST,
	COMPARE_AT_LEAST,
	COMPARE_LESS,
	COMPARE_GREATER,
	COMPARE_ANY_BIT,
};

/* What can be failed inside a verb. */
enum step_kind {
	STEP_ALLOCATION,
	STEP_FIRMWARE,
	STEP_KINDS,
};

/* Up to 8 bytes of a request or a reply, as a struct place has them. */
struct inject_place {
	__u16 part;
	__u16 offset;
	__u32 size; /* 0: not in this form */
	__u64 bits; /* if not 0, only these count, and a single one reads as 0 or 1 */
};

/* A test of an argument, or a patch to a reply. */
struct inject_term {
	struct inject_place at[INJECT_FORMS];
	__u64 value;
	__u32 comparison;
	__u32 is_signed;
};

struct inject_rule {
	struct {
		__u32 route; /* an enum ring_route, or 0 */
		__u32 command;
	} forms[INJECT_FORMS];
	__u64 device[INJECT_DEVICE_WORDS]; /* a name padded with zeros; empty for any */
	__u64 consumer[CONSUMER_NAME_WORDS]; /* the same, of a rule for a kernel consumer */
	__u32 test_count;
	__u32 first, last, step;
	__u64 threshold; /* the probability, times 2^32 */
	__u64 seed;

	__u32 operation; /* where the module acts; OPERATION_NONE leaves @err to the LSM */
	__u32 err;
	__u64 delay_ns;
	__u32 effects;
	__u32 event; /* an async event under @effects, or the CM event that replaces... */
	__u32 replaces; /* ...one whose bit is here */
	__s32 status;
	__u32 port;
	__u32 patch_count;
	__u32 nth_step[STEP_KINDS]; /* the step of each kind that fails, from 1, or 0 for none */
	struct inject_place cm_token[INJECT_FORMS]; /* what ties the request to its CM event */

	struct inject_term tests[INJECT_MAX_TESTS];
	struct inject_term patches[INJECT_MAX_PATCHES];
};

struct inject_counts {
	__u64 calls; /* of the rule's verb */
	__u64 matched; /* those that passed the device and the tests */
	__u64 chosen; /* those that the count and the dice then chose */
	__u64 fired; /* those to which something was done */
};

enum inject_ring_type {
	RING_FAULT = 48,
	RING_EFFECT,
	RING_STEP,
};

/* Comes before a call to which something was done. */
struct ring_fault {
	struct ring_header header;
	__u32 rules;
	__u32 refusers; /* the one among them that gave the call its errno, if any */
};

/* The module raised an async event or broke a QP. */
struct ring_effect {
	struct ring_header header;
	__u32 rule;
	__u32 effects;
	__u32 file;
	__u32 qp_num;
	__u32 handle;
};

/* A step inside the thread's call. Those that did not fail are sent only when no rule is in force.
 */
struct ring_step {
	struct ring_header header;
	__u32 kind;
	__u32 site;
};
