/* Sees refusals, posts and polls inside libibverbs, its providers and librdmacm. */
#include "capture_failure.h"
#include "completion.h"
#include "identity.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

#define MAX_CHAIN 16 /* requests of one post that are remembered */
#define MAX_POLLED 256 /* completions of one poll that are looked at */

const volatile struct library_layout abi;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, MAX_LIBRARY_PROBES);
	__type(key, __u32);
	__type(value, struct library_probe);
} probes SEC(".maps");

/* To the index in `probes`, on a kernel without cookies. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_LIBRARY_PROBES);
	__type(key, struct uprobe_key);
	__type(value, __u32);
} places SEC(".maps");

struct frame_key {
	__u32 tid;
	__u32 probe;
};

/* LRU, since a thread that dies inside a function never returns from it. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct frame_key);
	__type(value, struct ring_library_call);
} frames SEC(".maps");

const struct ring_library_call blank_frame;

struct posted_key {
	__u64 cq;
	__u64 wr_id;
	__u64 process;
};

/* Programs reuse wr_ids, so what two outstanding requests may not share is marked unknown. */
struct posted {
	struct raw_request request;
	__u32 qp_num;
	__u32 outstanding;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct posted_key);
	__type(value, struct posted);
} posts SEC(".maps");

static __always_inline __u32 current_process(void)
{
	return bpf_get_current_pid_tgid() >> 32;
}

/* Without a cookie, the kernel's own record of the uprobe that is being handled tells which. */
__noinline __u32 index_by_place(void)
{
	struct uprobe_key key = {};
	struct trace_uprobe___vt *uprobe;
	const __u32 *index;

	if (!lacks.attach_cookie)
		return MAX_LIBRARY_PROBES;
	/* That is the first member of a struct uprobe_dispatch_data. */
	uprobe = PROBE_READ(*(void **)BPF_CORE_READ(current_task(), utask, vaddr));
	key.offset = BPF_CORE_READ(uprobe, offset);
	bpf_probe_read_kernel_str(key.path, sizeof(key.path), BPF_CORE_READ(uprobe, filename));
	index = bpf_map_lookup_elem(&places, &key);
	return index ? *index : MAX_LIBRARY_PROBES;
}

static __always_inline __u32 probe_index(struct pt_regs *ctx)
{
	return lacks.attach_cookie ? index_by_place() : bpf_get_attach_cookie(ctx);
}

static __always_inline struct frame_key frame_key(struct pt_regs *ctx)
{
	return (struct frame_key){ bpf_get_current_pid_tgid(), probe_index(ctx) };
}

static __always_inline const struct library_probe *this_probe(struct pt_regs *ctx)
{
	__u32 index = probe_index(ctx);

	return bpf_map_lookup_elem(&probes, &index);
}

static __always_inline struct ring_library_call *enter(struct pt_regs *ctx)
{
	struct frame_key key = frame_key(ctx);
	struct ring_library_call *call;

	if (!enabled || !is_followed() || bpf_map_update_elem(&frames, &key, &blank_frame, BPF_ANY))
		return NULL;
	call = bpf_map_lookup_elem(&frames, &key);
	if (!call)
		return NULL;
	call->start = bpf_ktime_get_ns();
	call->function = PT_REGS_IP(ctx);
	call->probe = key.probe;
	call->arguments[0] = PT_REGS_PARM1(ctx);
	call->arguments[1] = PT_REGS_PARM2(ctx);
	call->arguments[2] = PT_REGS_PARM3(ctx);
	call->arguments[3] = PT_REGS_PARM4(ctx);
	call->arguments[4] = PT_REGS_PARM5(ctx);
	return call;
}

/* The call that is returning, or NULL. It stays until leave(). */
static __always_inline struct ring_library_call *returning(struct pt_regs *ctx)
{
	struct frame_key key = frame_key(ctx);

	return enabled ? bpf_map_lookup_elem(&frames, &key) : NULL;
}

static __always_inline int leave(struct pt_regs *ctx)
{
	struct frame_key key = frame_key(ctx);

	bpf_map_delete_elem(&frames, &key);
	return 0;
}

struct fdtable___fds {
	unsigned int max_fds;
	struct file___vt **fd;
} __attribute__((preserve_access_index));

struct files_struct___fds {
	struct fdtable___fds *fdt;
} __attribute__((preserve_access_index));

struct task_struct___fds {
	struct files_struct___fds *files;
} __attribute__((preserve_access_index));

/* The recording's number for the file of a struct ibv_context, or 0. */
static __always_inline __u32 context_file(__u64 context)
{
	struct task_struct___fds *task = (void *)current_task();
	struct fdtable___fds *table = BPF_CORE_READ(task, files, fdt);
	__u32 fd = READ_USER(__u32, context + abi.context_fd);
	struct file___vt *file = NULL;

	if (fd >= BPF_CORE_READ(table, max_fds))
		return 0;
	bpf_probe_read_kernel(&file, sizeof(__u64), BPF_CORE_READ(table, fd) + fd);
	return file_number(BPF_CORE_READ(file, private_data));
}

static __always_inline void read_device_name(char *name, __u64 context)
{
	bpf_probe_read_user_str(name, DEVICE_NAME_BYTES,
				(void *)READ_USER(__u64, context) + abi.device_name);
}

/* @slot holds the address of __errno_location(). -1 if errno cannot be found. */
static __always_inline int read_errno(__u64 slot)
{
	__u64 offset = errno_offset(READ_USER(__u64, slot));
	int value;

	if (!offset ||
	    bpf_probe_read_user(&value, sizeof(value), (void *)thread_pointer() + offset))
		return -1;
	return value;
}

/*
 * The thread is announced here, since the stack has no room for that below a completion's record.
 */
SEC("uprobe")
int function_entry(struct pt_regs *ctx)
{
	const struct library_probe *probe = this_probe(ctx);
	struct ring_library_call *call = enter(ctx);

	if (!probe || !call)
		return 0;
	announce_thread(followed_thread());
	/* Providers write their own numbers into the attributes, even in a call that fails. */
	if (probe->attr)
		call->has_attr =
			!bpf_probe_read_user(call->attr, probe->attr_size & (PROBE_ATTR_BYTES - 1),
					     (void *)call->arguments[(probe->attr - 1) & 3]);
	if (probe->has_sizes && !ring_is_crowded())
		ring_send(call, RING_LIBRARY_REQUEST, sizeof(*call), false);
	return 0;
}

static __always_inline void name_objects(struct ring_library_call *call,
					 const struct library_probe *probe)
{
	__u64 subject = call->arguments[0];
	__u64 context = probe->subject == PROBE_ON_CONTEXT ? subject : READ_USER(__u64, subject);

	read_device_name(call->device, context);
	call->file = context_file(context);
	if (probe->subject == PROBE_ON_QP)
		call->qp_num = READ_USER(struct user_qp, subject).qp_num;
#pragma unroll
	for (int i = 0; i < PROBE_OBJECTS; i++) {
		__u64 object = 0;

		bpf_probe_read_kernel(&object, sizeof(object),
				      (void *)call + probe->objects[i].pointer);
		if (!probe->objects[i].pointer ||
		    bpf_probe_read_user(&call->handles[i], sizeof(__u32),
					(void *)object + probe->objects[i].handle))
			call->handles[i] = NO_HANDLE;
	}
}

SEC("uretprobe")
int function_return(struct pt_regs *ctx)
{
	const struct library_probe *probe = this_probe(ctx);
	struct ring_library_call *call = returning(ctx);
	__u64 pointer = PT_REGS_RC(ctx);
	int number = pointer;

	if (!probe || !call)
		return 0;
	if (probe->result == RESULT_POINTER ? pointer != 0 : number == 0)
		return leave(ctx);
	announce_thread(followed_thread());
	if (probe->result == RESULT_ERRNO && number != -1)
		call->err = number < 0 ? -number : number;
	else
		call->err = probe->errno_slot ? read_errno(call->function + probe->errno_slot) : -1;
	if (call->err > MAX_ERRNO)
		call->err = -1;
	if (probe->subject != PROBE_ON_OTHER)
		name_objects(call, probe);
	if (probe->has_stack)
		send_stack();
	ring_send(call, RING_REFUSAL, sizeof(*call), false);
	return leave(ctx);
}

__noinline int send_status(__u32 status)
{
	struct ring_completion record = {
		.source = SOURCE_STATUS_STR,
		.status = status,
		.flush = status == WC_FLUSHED,
		.key.process = current_process(),
	};

	send_completion(&record);
	return 0;
}

SEC("uprobe")
int BPF_KPROBE(status_in_words, __u32 status)
{
	if (status && enabled && is_followed()) {
		announce_thread(followed_thread());
		send_status(status);
	}
	return 0;
}

static __always_inline void remember(__u64 cq, struct posted *post)
{
	struct posted_key key = { cq, post->request.wr_id, current_process() };
	struct posted *earlier = bpf_map_lookup_elem(&posts, &key);

	if (!earlier) {
		post->outstanding = 1;
		bpf_map_update_elem(&posts, &key, post, BPF_ANY);
		return;
	}
	__sync_fetch_and_add(&earlier->outstanding, 1);
	earlier->request.known = false;
	if (earlier->qp_num != post->qp_num)
		earlier->qp_num = 0;
}

/* Remembers the request at @address, and returns the next. A receive starts as a send does. */
__noinline __u64 remember_request(__u64 qp_address, __u64 address, bool receive)
{
	struct user_qp qp = READ_USER(struct user_qp, qp_address);
	struct posted post = { .qp_num = qp.qp_num };
	struct raw_request *request = &post.request;
	struct user_send_wr wr = {};

	if (bpf_probe_read_user(&wr, receive ? offsetof(struct user_send_wr, opcode) : sizeof(wr),
				(void *)address))
		return 0;
	request->known = true;
	request->receive = receive;
	request->wr_id = wr.wr_id;
	request->opcode = wr.opcode;
	request->send_flags = wr.send_flags;
	request->remote_addr = wr.wr.rdma.remote_addr;
	request->rkey = is_atomic(wr.opcode) ? wr.wr.atomic.rkey : wr.wr.rdma.rkey;
	request->remote_qpn = wr.wr.ud.remote_qpn;
	request->remote_qkey = wr.wr.ud.remote_qkey;
	request->sge_count = wr.num_sge;
	READ_SGES(bpf_probe_read_user, request, wr.sg_list);
	if (wr.num_sge <= KEPT_SGES)
		for (__u32 i = 0; i < KEPT_SGES; i++)
			request->length += request->sge[i].length;
	remember(receive ? qp.recv_cq : qp.send_cq, &post);
	return wr.next;
}

static __always_inline int post(struct pt_regs *ctx, bool receive)
{
	__u64 qp = PT_REGS_PARM1(ctx), request = PT_REGS_PARM2(ctx);

	if (enter(ctx))
		for (int i = 0; request && i < MAX_CHAIN; i++)
			request = remember_request(qp, request, receive);
	return 0;
}

SEC("uprobe")
int post_send(struct pt_regs *ctx)
{
	return post(ctx, false);
}

SEC("uprobe")
int post_recv(struct pt_regs *ctx)
{
	return post(ctx, true);
}

/* ibv_wr_send(), ibv_wr_rdma_write() and their like. Only some have the last two parameters. */
SEC("uprobe")
int BPF_KPROBE(build_request, __u64 qp_ex, __u32 rkey, __u64 remote_addr)
{
	const struct library_probe *probe = this_probe(ctx);
	struct posted post = { .request = { .known = true } };
	struct user_qp qp;

	if (!probe || !enabled || !is_followed())
		return 0;
	qp = READ_USER(struct user_qp, qp_ex);
	post.qp_num = qp.qp_num;
	post.request.opcode = probe->opcode;
	post.request.rkey = rkey;
	post.request.remote_addr = remote_addr;
	post.request.wr_id = READ_USER(__u64, qp_ex + abi.qp_ex_wr_id);
	post.request.send_flags = READ_USER(__u32, qp_ex + abi.qp_ex_wr_flags);
	remember(qp.send_cq, &post);
	return 0;
}

SEC("uprobe")
int BPF_KPROBE(set_sge, __u64 qp_ex, __u32 lkey, __u64 addr, __u32 length)
{
	struct posted_key key = { READ_USER(struct user_qp, qp_ex).send_cq,
				  READ_USER(__u64, qp_ex + abi.qp_ex_wr_id), current_process() };
	struct posted *post = bpf_map_lookup_elem(&posts, &key);

	if (post) {
		post->request.sge_count = 1;
		post->request.sge[0] = (struct work_sge){ addr, length, lkey };
		post->request.length = length;
	}
	return 0;
}

/* @wc has a qp_num of 0 if the program has to ask for it. */
__noinline int polled(__u64 cq, const struct user_wc *wc)
{
	struct ring_completion record = { .source = SOURCE_POLL };
	struct posted_key key = { .cq = cq, .process = current_process() };
	struct posted *post;

	if (!wc)
		return 0;
	key.wr_id = wc->wr_id;
	record.key = (struct flush_key){ cq, wc->qp_num, key.process };
	post = bpf_map_lookup_elem(&posts, &key);
	if (post) {
		if (!wc->qp_num || wc->qp_num == post->qp_num) {
			record.request = post->request;
			record.key.qp_num = post->qp_num;
		}
		__sync_fetch_and_add(&post->outstanding, -1);
		if (!post->outstanding)
			bpf_map_delete_elem(&posts, &key);
	}
	if (!wc->status)
		return 0;
	record.wr_id = wc->wr_id;
	record.status = wc->status;
	record.flush = wc->status == WC_FLUSHED;
	record.vendor_err = wc->vendor_err;
	read_device_name(record.device, READ_USER(__u64, cq));
	send_completion(&record);
	return 0;
}

SEC("uretprobe")
int poll_return(struct pt_regs *ctx)
{
	int count = PT_REGS_RC(ctx);
	const struct ring_library_call *call = returning(ctx);

	if (!call)
		return 0;
	for (int i = 0; i < count && i < MAX_POLLED; i++) {
		struct user_wc wc =
			READ_USER(struct user_wc, call->arguments[2] + (__u64)i * abi.wc_size);

		polled(call->arguments[0], &wc);
	}
	return leave(ctx);
}

/* ibv_start_poll() and ibv_next_poll() leave the current completion in the CQ's struct. */
SEC("uretprobe")
int poll_ex_return(struct pt_regs *ctx)
{
	const struct ring_library_call *call = returning(ctx);
	struct user_wc wc = {};
	struct user_cq_ex current;

	if (!call || (int)PT_REGS_RC(ctx))
		return leave(ctx);
	current = READ_USER(struct user_cq_ex, call->arguments[0] + abi.cq_ex_current);
	wc.wr_id = current.wr_id;
	wc.status = current.status;
	polled(call->arguments[0], &wc);
	return leave(ctx);
}

#include "provider_mlx5.h"
