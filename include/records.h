/* What the capture's BPF programs and user space exchange: ring records and the control block. */
#pragma once

#include <linux/types.h>

#include "sieve.h"

/* Every record on the ring starts with this. */
struct ring_header {
	__u16 type;
	__u16 size; /* of the whole record */
	__u32 tid; /* in the initial PID namespace */
	__u64 time; /* CLOCK_MONOTONIC */
};

/* Instruments number theirs from 32: origins 32-39, checks 40-47, faults 48-63, the rest 64-95. */
enum ring_type {
	RING_CALL = 1,
	RING_THREAD,
	RING_THREAD_EXIT,
	RING_FILE,
	RING_STACK,
	RING_MAPPING,
	RING_MODULE,
	RING_CM_ATTACH,
	RING_CM_EVENT,
	RING_LOG_LINE,
	RING_FIRMWARE,
	RING_FIRST_INSTRUMENT = 32,
};

#define RING_BYTES (8 << 20)
#define MOST_ATTACHED 4096

#define CREATING_OBJECTS 32

/* A bit for each command whose successes get a call site. */
struct creating_commands {
	__u64 writes; /* plain or extended */
	__u64 cm;
	__u16 methods[CREATING_OBJECTS]; /* by object id */
	__u32 vendors; /* all of their methods */
};

#define CONTROL_SECTION ".data.control"

/* One variable that all BPF objects share with each other and with user space. */
struct capture_control {
	__u32 run; /* numbers the run in progress; 0 between runs, when nobody is followed */
	__u32 follow_all;
	__u32 follow_pid; /* all threads of this process, which was running already */
	__u32 follow_more; /* and those of the processes in the `attached` map */
	__u32 pid_namespace; /* the inode number of the recorder's */
	__u64 namespace_device; /* and its st_dev */
	__u32 last_file;
	__u32 closes; /* of device files, by anyone */
	__u32 page_size;
	__u32 may_skip_entries; /* some hooks are kprobes, or can be preempted */
	__u32 all_stacks; /* successful calls send their stack too */
	struct creating_commands creating;
	__u64 lost; /* records that did not fit, and calls whose end was not seen */
	__u64 shed; /* successful calls that were dropped to leave room for failures */
	struct sieve sieve;
};

/* A value of the `followed` map. */
struct followed_task {
	__u32 run;
	__u32 tid; /* as the recorder sees it, where that cannot look a task up by its pidfd */
};

/* Comes before a thread's first call, and again before a call that saw any of this change. */
struct ring_thread {
	struct ring_header header;
	__u64 capabilities;
	__u64 memlock;
	__u64 exec_id;
	__u64 cgroup_id;
	__u64 code_address; /* inside the program's executable */
	__u32 kernel_pid;
	__u32 pid; /* this and the next two as the recorder sees them, or 0 if it cannot */
	__u32 tid;
	__u32 ppid;
	__u32 uid;
	__u32 euid;
	__u32 gid;
	__u32 net_namespace;
	__u32 pid_namespace;
	__u32 user_namespace;
	__u32 mnt_namespace;
	char comm[16];
};

struct ring_thread_exit {
	struct ring_header header;
	__u32 kernel_pid;
	__u16 last; /* of its process */
	__u16 signal; /* that killed it, or 0 */
};

struct ring_module {
	struct ring_header header;
	char name[56];
};

/* Comes before the first call on a device file. */
struct ring_file {
	struct ring_header header;
	__u32 file;
	__u32 device; /* the kernel's dev_t: 12 bits of major number, 20 of minor */
};

/* Followed by @kept bytes, padded to a multiple of 8. */
struct ring_part {
	__u32 size;
	__u16 id;
	__u16 kept; /* with RING_PART_OUT */
};

#define RING_PART_OUT 0x8000
#define RING_PART_BYTES 1024
#define RING_CALL_BYTES 2048

/* The values of enum route in recording/trace/record.h. */
enum ring_route {
	RING_ROUTE_WRITE = 1,
	RING_ROUTE_IOCTL,
	RING_ROUTE_CM,
	RING_ROUTE_OPEN,
	RING_ROUTE_MMAP,
	RING_ROUTE_CLOSE,
};

/* The command of a request that is too short to have one, or could not be read. */
#define RING_NO_COMMAND 0xffffffff

/* In place of an errno: the thread ended inside the call, as it does after an oops. */
#define RING_UNFINISHED 0xffff

/* The id of the part that holds what rdma_set_option's optval points to. */
#define RING_PART_OPTION_VALUE 3
/* That of the first part of a vendor's method: the driver's id, from the ioctl's header. */
#define RING_PART_DRIVER_ID 4

#define RING_CALL_ATTRIBUTES 32

/*
 * Followed by an ioctl's attributes (struct ib_uverbs_attr), as the kernel left them, and then by
 * the call's parts: of an ioctl, the inputs that are not inline and then the valid outputs, each in
 * the order of the attributes. The header has the time at which the call began.
 */
struct ring_call {
	struct ring_header header;
	__u64 duration;
	__u64 site; /* of a creation: see site_records.h. Else 0 */
	__u32 command;
	__u32 file;
	__u32 err;
	__u16 route;
	__u16 attribute_count;
};

#define RING_STACK_BYTES (16 << 10)
#define RING_STACK_REGISTERS 34

/* Comes before a failed call. It is unwound, and never stored. */
struct ring_stack {
	struct ring_header header;
	__u64 registers[RING_STACK_REGISTERS]; /* the start of struct pt_regs */
	__u64 address; /* of @bytes */
	__u8 bytes[RING_STACK_BYTES];
};

/* The kernel's VM_* flags, which are the same everywhere. */
#define RING_VM_READ 0x1
#define RING_VM_WRITE 0x2
#define RING_VM_EXEC 0x4
#define RING_VM_MAYSHARE 0x80
#define RING_VM_DEVICE 0x4400 /* VM_IO and VM_PFNMAP */
#define RING_VM_HUGETLB 0x400000

/* Comes before a failed registration: the mapping that stands out in its range. */
struct ring_mapping {
	struct ring_header header;
	__u64 start;
	__u64 end; /* 0 if nothing is mapped at @start */
	__u64 flags; /* RING_VM_* */
	__u64 pinned_pages; /* by the whole process */
	__u32 mode; /* of the mapped file, or 0 */
	__u32 links; /* of that file: 0 for shared anonymous memory */
	char name[64];
};

/* The kernel's CM bound an id to a device (in the thread's next call), or made an event for one. */
struct ring_cm {
	struct ring_header header;
	__u32 file;
	__u32 id;
	__u32 event;
	__s32 status;
	char device[64];
};

/* The kernel logged @text, in the thread of the header or in an interrupt of it. */
struct ring_log_line {
	struct ring_header header;
	__u32 of_program; /* that thread is none of the kernel's own */
	char text[300];
};

/* A card's firmware refused a command of the thread's call. */
struct ring_firmware {
	struct ring_header header;
	__u16 opcode;
	__u16 status;
	__u32 syndrome;
};
