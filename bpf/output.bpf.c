/*
 * Copies what a command writes to its stdout and stderr into the ring, among its calls. It looks
 * when a write returns: the length is then known, and the text is in memory.
 */
#include "arch.h"
#include "output_records.h"
#include "shared.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define MOST_PIECES 320
#define WAKE_BYTES (RING_BYTES / 16)
#define MINOR_BITS 20
#define MEM_MAJOR 1

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct fdtable___output {
	unsigned int max_fds;
	struct file___vt **fd;
};

struct files_struct___output {
	struct fdtable___output *fdt;
};

struct task_struct___output {
	struct files_struct___output *files;
};

#pragma clang attribute pop

const volatile __u32 write_number, writev_number;

/* The command's stdout and stderr as it started. The recorder keeps both open. */
struct {
	__u64 file;
	__u64 inode; /* matches a file that is opened again, as /dev/stderr is; 0 for /dev/null */
} streams[OUTPUT_STREAMS];
bool started;
__u32 gaps[OUTPUT_STREAMS];

/* A write that is being copied. */
struct copy {
	struct {
		__u64 address, size;
	} buffer; /* what is left of the current one, as a struct iovec */
	__u64 next_buffer;
	__u64 left; /* of the whole write */
	struct ring_output record;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct copy);
} copies SEC(".maps");

static __always_inline struct copy *get_copy(void)
{
	__u32 zero = 0;

	return bpf_map_lookup_elem(&copies, &zero);
}

static __always_inline struct file___vt *file_of(__u32 fd)
{
	struct task_struct___output *task = (void *)bpf_get_current_task();
	struct fdtable___output *table = BPF_CORE_READ(task, files, fdt);
	struct file___vt *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* The first program that a followed process executes is the command. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *ctx)
{
	if (started || !is_followed())
		return 0;
#pragma unroll
	for (int i = 0; i < OUTPUT_STREAMS; i++) {
		struct file___vt *file = file_of(i + 1);
		struct inode___vt *inode = BPF_CORE_READ(file, f_inode);

		streams[i].file = (__u64)file;
		if (BPF_CORE_READ(inode, i_rdev) >> MINOR_BITS != MEM_MAJOR)
			streams[i].inode = (__u64)inode;
	}
	started = true;
	return 0;
}

/* Which stream @fd leads to, or -1. If both are one file, the number decides. */
static __always_inline int stream_of(__u32 fd)
{
	struct file___vt *file = file_of(fd);
	__u64 inode = (__u64)BPF_CORE_READ(file, f_inode);
	bool is_out = (__u64)file == streams[0].file || inode == streams[0].inode;
	bool is_err = (__u64)file == streams[1].file || inode == streams[1].inode;

	if (!inode || (!is_out && !is_err))
		return -1;
	return is_err && (!is_out || fd == 2);
}

/* Nonzero if there is more to send. A flood of text must not crowd out calls. */
__noinline int send_piece(void)
{
	__u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA), size;
	struct copy *copy = get_copy();

	if (!copy || waiting > RING_BYTES / 2)
		return 0;
	if (!copy->buffer.size) {
		copy->next_buffer += sizeof(copy->buffer);
		if (bpf_probe_read_user(&copy->buffer, sizeof(copy->buffer),
					(void *)copy->next_buffer - sizeof(copy->buffer)))
			return 0;
	}
	size = copy->buffer.size < copy->left ? copy->buffer.size : copy->left;
	barrier_var(size);
	if (size > OUTPUT_PIECE_BYTES)
		size = OUTPUT_PIECE_BYTES;
	if (bpf_probe_read_user(copy->record.text, size, (void *)copy->buffer.address) ||
	    !ring_send(&copy->record, RING_OUTPUT, offsetof(struct ring_output, text) + size,
		       (waiting ^ (waiting + size + sizeof(struct ring_call))) >= WAKE_BYTES))
		return 0;
	copy->buffer.address += size;
	copy->buffer.size -= size;
	copy->left -= size;
	return copy->left != 0;
}

SEC("raw_tp/sys_exit")
int on_system_call(struct bpf_raw_tracepoint_args *ctx)
{
	const void *user = (void *)ctx->args[0];
	__u32 number = SYSTEM_CALL(user);
	long written = ctx->args[1];
	struct copy *copy;
	int stream;

	if ((number != write_number && number != writev_number) || written <= 0 || !is_followed())
		return 0;
	stream = stream_of(FIRST_ARGUMENT(user));
	copy = get_copy();
	if (stream < 0 || !copy)
		return 0;
	copy->buffer.address = copy->next_buffer = SECOND_ARGUMENT(user);
	copy->buffer.size = number == write_number ? written : 0;
	copy->left = written;
	copy->record.stream = stream;
	copy->record.gaps = stream ? gaps[1] : gaps[0];
#pragma nounroll
	for (int i = 0; i < MOST_PIECES && send_piece(); i++)
		continue;
	if (copy->left)
		__sync_fetch_and_add(stream ? &gaps[1] : &gaps[0], 1);
	return 0;
}
