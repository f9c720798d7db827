/* The part of the control block that says which successful calls the kernel may drop. */
#pragma once

#include <linux/types.h>
#include <rdma/ib_user_verbs.h>

#define SIEVE_KINDS 32
#define SIEVE_FILES 64
#define SIEVE_MUTES 256
#define SIEVE_COMMANDS 64
#define SIEVE_METHODS 16
#define SIEVE_RULES 1024

/* A file churns once it has replaced so many objects of one kind within about a second. */
#define SIEVE_CHURN 32

enum sieve_effect {
	SIEVE_KEEP, /* always: the command is not known, or is no verb on an object */
	SIEVE_NO_EFFECT, /* no other call's line depends on it */
	SIEVE_USES,
	SIEVE_CREATES,
	SIEVE_DESTROYS,
};

struct sieve_rule {
	__u8 effect; /* enum sieve_effect, on an object of @kind */
	__u8 kind; /* enum object_kind */
	__u8 unwanted; /* the filter hides it; it is dropped if it has no effect, or in a churn */
	__u8 reserved;
};

/* Its masks have a bit for each kind. */
struct sieve_file {
	__u32 number;
	__u32 second;
	__u32 destroyed; /* the last one was, and none has been created since */
	__u32 told; /* a struct ring_unseen was sent, and no call since */
	__u8 replaced[SIEVE_KINDS];
};

/* The tables of files and cgroups are by the remainder of the number. A clash only drops less. */
struct sieve {
	__u32 on;
	__u32 mutes_cgroups;
	__u64 slower_ns; /* calls that take so long are wanted after all, unless it is 0 */
	__u64 muted_cgroups[SIEVE_MUTES]; /* no call of these is wanted */
	__u32 muted_files[SIEVE_MUTES];
	struct sieve_rule rules[SIEVE_RULES];
	struct sieve_file files[SIEVE_FILES]; /* the BPF programs' own */
};

/* The places of commands among the rules. Rule 0 stands for all that have none, and is not set. */
#define SIEVE_PLACE_OF_MMAP 1

static inline __attribute__((always_inline)) __u32 sieve__place_of_write(__u32 command)
{
	__u32 plain = command & ~IB_USER_VERBS_CMD_FLAG_EXTENDED;

	return plain >= SIEVE_COMMANDS ? 0 : (plain == command ? 1 : 2) * SIEVE_COMMANDS + plain;
}

static inline __attribute__((always_inline)) __u32 sieve__place_of_method(__u32 command)
{
	__u32 method = command & 0xffff;
	__u32 place = 3 * SIEVE_COMMANDS + (command >> 16) * SIEVE_METHODS + method;

	return method < SIEVE_METHODS && place < SIEVE_RULES ? place : 0;
}
