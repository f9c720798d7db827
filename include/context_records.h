/* What the BPF programs tell of a process's search for devices, its memory and its code. */
#pragma once

#include "records.h"

#define RING_SEARCH 84
#define RING_PAGES 85
#define RING_CHILD_FAULT 86
#define RING_CODE 87
#define RING_FORK 88

enum search_step {
	SEARCH_BEGAN, /* it made a socket of the family over which devices are listed */
	SEARCH_NODE, /* it looked whether @path is there */
	SEARCH_NO_DESCRIPTOR, /* it follows the thread's struct ring_stack */
};

struct ring_search {
	struct ring_header header;
	__u64 open_files; /* RLIMIT_NOFILE */
	__u32 pid; /* as the recorder sees it */
	__u16 err;
	__u8 step;
	__u8 forked; /* it runs its parent's program */
	char path[32]; /* in /dev/infiniband, or empty */
};

enum page_change {
	PAGES_DROPPED, /* those of a part of one mapping */
	PAGES_EXITED, /* the same, because the process is ending */
	PAGES_MAPPED,
	PAGES_THEN_SENT, /* the thread's first send doorbell since any of those; it has no range */
};

/* A process with pinned memory changed its address space. */
struct ring_pages {
	struct ring_header header;
	__u64 start, end;
	__u64 shared; /* equal for mappings that show the same pages at an address; 0 if private */
	__u32 pid;
	__u16 system_call;
	__u8 change;
	__u8 is_memory; /* it is accessible, and no device's */
};

/* A child of fork() touched an address at which it has no mapping. */
struct ring_child_fault {
	struct ring_header header;
	__u64 address;
	__u32 pid;
};

#define CODE_PATH_BYTES 2048
#define CODE_NAME_BYTES 256

/* A process mapped a file for execution. The record ends with the last of its names. */
struct ring_code {
	struct ring_header header;
	__u64 start, end, offset, inode;
	__u32 pid;
	__u32 whole; /* @names lead all the way to the process's root */
	char names[CODE_PATH_BYTES +
		   CODE_NAME_BYTES]; /* of the file and its directories, as strings */
};

struct ring_fork {
	struct ring_header header;
	__u32 pid, parent;
};
