/* Sees refusals, posts and polls inside libibverbs, its providers and librdmacm. */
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

struct frame_key {
	__u32 tid;
	__u32 probe;
};

struct frame {
	__u64 start;
	__u64 function;
	__u64 arguments[PROBE_ARGUMENTS];
};

/* LRU, since a thread that dies inside a function never returns from it. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 4096);
	__type(key, struct frame_key);
	__type(value, struct frame);
} frames SEC(".maps");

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

#define READ(type, address)                                                      \
	({                                                                       \
		type value_;                                                     \
		bpf_probe_read_user(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                          \
	})

static __always_inline __u32 current_process(void)
{
	return bpf_get_current_pid_tgid() >> 32;
}

static __always_inline struct frame_key frame_key(struct pt_regs *ctx)
{
	return (struct frame_key){ bpf_get_current_pid_tgid(), bpf_get_attach_cookie(ctx) };
}

static __always_inline bool enter(struct pt_regs *ctx)
{
	struct frame_key key = frame_key(ctx);
	struct frame frame = {
		.start = bpf_ktime_get_ns(),
		.function = PT_REGS_IP(ctx),
		.arguments = { PT_REGS_PARM1(ctx), PT_REGS_PARM2(ctx), PT_REGS_PARM3(ctx),
			       PT_REGS_PARM4(ctx), PT_REGS_PARM5(ctx) },
	};

	return enabled && is_followed() && !bpf_map_update_elem(&frames, &key, &frame, BPF_ANY);
}

static __always_inline bool leave(struct pt_regs *ctx, struct frame *frame)
{
	struct frame_key key = frame_key(ctx);
	struct frame *found = bpf_map_lookup_elem(&frames, &key);

	if (!found)
		return false;
	*frame = *found;
	bpf_map_delete_elem(&frames, &key);
	return enabled;
}

static __always_inline void read_device_name(char *name, __u64 context)
{
	bpf_probe_read_user_str(name, DEVICE_NAME_BYTES,
				(void *)READ(__u64, context) + abi.device_name);
}

#ifdef __TARGET_ARCH_x86
struct thread_struct___tls {
	unsigned long fsbase;
} __attribute__((preserve_access_index));

struct task_struct___tls {
	struct thread_struct___tls thread;
} __attribute__((preserve_access_index));

/*
 * errno lies at an offset from the thread pointer that differs between programs. glibc's
 * __errno_location() is "[endbr64;] mov offset(%rip), %rax; add %fs:0, %rax; ret", which tells it.
 */
static __always_inline __u32 read_errno(__u64 slot)
{
	const __u32 endbr64 = 0xfa1e0ff3, load = 0x058b48, add = 0x04034864, load_bytes = 7;
	struct task_struct___tls *task = (void *)current_task();
	__u64 code = READ(__u64, slot);
	__u64 offset;

	if (READ(__u32, code) == endbr64)
		code += sizeof(endbr64);
	if ((READ(__u32, code) & 0xffffff) != load || READ(__u32, code + load_bytes) != add)
		return 0;
	offset = READ(__u64, code + load_bytes + READ(__s32, code + 3));
	return READ(__u32, BPF_CORE_READ(task, thread.fsbase) + offset);
}
#else
static __always_inline __u32 read_errno(__u64 slot)
{
	return 0;
}
#endif

/*
 * The thread is announced here, since the stack has no room for that below a completion's record.
 */
SEC("uprobe")
int function_entry(struct pt_regs *ctx)
{
	if (enter(ctx))
		announce_thread(followed_thread());
	return 0;
}

SEC("uretprobe")
int function_return(struct pt_regs *ctx)
{
	__u32 index = bpf_get_attach_cookie(ctx);
	const struct library_probe *probe = bpf_map_lookup_elem(&probes, &index);
	__u64 pointer = PT_REGS_RC(ctx), attr = 0, context;
	struct ring_refusal *record;
	int number = pointer;
	struct frame frame;

	if (!probe || !leave(ctx, &frame))
		return 0;
	if (probe->result == RESULT_POINTER ? pointer != 0 :
	    probe->result == RESULT_COUNT   ? number >= 0 :
					      number == 0)
		return 0;
	announce_thread(followed_thread());
	record = ring_reserve(RING_REFUSAL, sizeof(*record));
	if (!record)
		return 0;
	record->probe = index;
	record->start = frame.start;
	if (probe->result != RESULT_POINTER && probe->result != RESULT_CODE && number != -1)
		record->err = number < 0 ? -number : number;
	else
		record->err =
			probe->errno_slot ? read_errno(frame.function + probe->errno_slot) : 0;
	if (record->err > MAX_ERRNO)
		record->err = 0;
#pragma unroll
	for (__u32 i = 0; i < PROBE_ARGUMENTS; i++) {
		record->arguments[i] = frame.arguments[i];
		if (probe->attr == i + 1)
			attr = frame.arguments[i];
	}
	record->has_attr = attr && !bpf_probe_read_user(record->attr,
							probe->attr_size & (PROBE_ATTR_BYTES - 1),
							(void *)attr);
	record->device[0] = '\0';
	context = frame.arguments[0];
	if (probe->subject != PROBE_ON_OTHER)
		read_device_name(record->device, probe->subject == PROBE_ON_CONTEXT ?
							 context :
							 READ(__u64, context));
	record->qp_num = probe->subject == PROBE_ON_QP ? READ(struct user_qp, context).qp_num : 0;
	ring_submit(record, false);
	return 0;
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
	struct user_qp qp = READ(struct user_qp, qp_address);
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
	__u32 index = bpf_get_attach_cookie(ctx);
	const struct library_probe *probe = bpf_map_lookup_elem(&probes, &index);
	struct posted post = { .request = { .known = true } };
	struct user_qp qp;

	if (!probe || !enabled || !is_followed())
		return 0;
	qp = READ(struct user_qp, qp_ex);
	post.qp_num = qp.qp_num;
	post.request.opcode = probe->opcode;
	post.request.rkey = rkey;
	post.request.remote_addr = remote_addr;
	post.request.wr_id = READ(__u64, qp_ex + abi.qp_ex_wr_id);
	post.request.send_flags = READ(__u32, qp_ex + abi.qp_ex_wr_flags);
	remember(qp.send_cq, &post);
	return 0;
}

SEC("uprobe")
int BPF_KPROBE(set_sge, __u64 qp_ex, __u32 lkey, __u64 addr, __u32 length)
{
	struct posted_key key = { READ(struct user_qp, qp_ex).send_cq,
				  READ(__u64, qp_ex + abi.qp_ex_wr_id), current_process() };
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
		if (__sync_fetch_and_add(&post->outstanding, -1) == 1)
			bpf_map_delete_elem(&posts, &key);
	}
	if (!wc->status)
		return 0;
	record.wr_id = wc->wr_id;
	record.status = wc->status;
	record.flush = wc->status == WC_FLUSHED;
	record.vendor_err = wc->vendor_err;
	read_device_name(record.device, READ(__u64, cq));
	send_completion(&record);
	return 0;
}

SEC("uretprobe")
int poll_return(struct pt_regs *ctx)
{
	int count = PT_REGS_RC(ctx);
	struct frame frame;

	if (!leave(ctx, &frame))
		return 0;
	for (int i = 0; i < count && i < MAX_POLLED; i++) {
		struct user_wc wc =
			READ(struct user_wc, frame.arguments[2] + (__u64)i * abi.wc_size);

		polled(frame.arguments[0], &wc);
	}
	return 0;
}

/* ibv_start_poll() and ibv_next_poll() leave the current completion in the CQ's struct. */
SEC("uretprobe")
int poll_ex_return(struct pt_regs *ctx)
{
	struct user_wc wc = {};
	struct user_cq_ex current;
	struct frame frame;

	if (!leave(ctx, &frame) || (int)PT_REGS_RC(ctx))
		return 0;
	current = READ(struct user_cq_ex, frame.arguments[0] + abi.cq_ex_current);
	wc.wr_id = current.wr_id;
	wc.status = current.status;
	polled(frame.arguments[0], &wc);
	return 0;
}
