/*
 * The helpers of emitted C programs. A program gets those that it calls. Each starts at a line
 * "//: NAME", and comes after those that it calls.
 */
//: status
/* The errno of a function that returns 0, an errno, or -1 with errno set. */
static int status(int result)
{
	return result == -1 ? errno : abs(result);
}

//: need
static void need(const char *what, int err)
{
	if (err) {
		fprintf(stderr, "%s: %s\n", what, strerror(err));
		exit(125);
	}
}

//: conclude
static int conclude(const char *verb, int err, int recorded, const char *name)
{
	printf("%s: %s\n", verb, err == recorded ? name : err ? strerror(err) : "ok");
	return err == recorded ? 1 : err ? 125 : 0;
}

//: conclude_reply
static int conclude_reply(const char *verb, bool recurs, const char *recorded, const char *error)
{
	printf("%s: %s\n", verb, recurs ? recorded : error ? error : "ok");
	return recurs ? 1 : error ? 125 : 0;
}

//: completion_error
/* NULL for a success. */
static const char *completion_error(const struct ibv_wc *wc)
{
	static char text[128];

	snprintf(text, sizeof(text), "status %d (%s), vendor_err %#x", wc->status,
		 ibv_wc_status_str(wc->status), wc->vendor_err);
	return wc->status ? text : NULL;
}

//: event_error
static const char *event_error(const struct rdma_cm_event *event)
{
	static char text[128];

	snprintf(text, sizeof(text), "%s status=%d", rdma_event_str(event->event), event->status);
	return event->status ? text : NULL;
}

//: find_device
/* The device in $RDMA_DEVICE, else the one with this name, else the first. */
static struct ibv_device *find_device(const char *name)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	const char *chosen = getenv("RDMA_DEVICE");

	need("looking for an RDMA device", devices && devices[0] ? 0 : ENODEV);
	name = chosen ? chosen : name;
	for (int i = 0; name && devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), name))
			return devices[i];
	need(name, chosen ? ENODEV : 0);
	return devices[0];
}

//: open_device
static struct ibv_context *open_device(const char *name)
{
	struct ibv_context *ctx = ibv_open_device(find_device(name));

	need("open_device", ctx ? 0 : errno);
	return ctx;
}

//: find_gid
enum { ANY, IPV4, IPV6, LINK_LOCAL, ROCE_V1 = 4 };

/* GID indexes differ between hosts. Where there is a choice, this takes IPv4 and RoCE v2. */
static struct ibv_gid_entry find_gid(struct ibv_context *ctx, unsigned port, int kind)
{
	static struct ibv_gid_entry table[1024];
	ssize_t count = ibv_query_gid_table(ctx, table, 1024, 0);
	int best = 0, chosen = 0;

	for (int i = 0; i < count; i++) {
		const struct in6_addr *gid = (const void *)&table[i].gid;
		int family = IN6_IS_ADDR_V4MAPPED(gid) ? IPV4 :
			     IN6_IS_ADDR_LINKLOCAL(gid) ? LINK_LOCAL : IPV6;
		bool v1 = table[i].gid_type == IBV_GID_TYPE_ROCE_V1;
		int rank = 1 + !v1 + 2 * (family == IPV4) + 8 * (table[i].port_num == port);

		if (((kind & ~ROCE_V1) && (kind & ~ROCE_V1) != family) || ((kind & ROCE_V1) && !v1))
			continue;
		if (rank > best) {
			best = rank;
			chosen = i;
		}
	}
	need("looking for a GID of the recorded kind", best ? 0 : ENOENT);
	return table[chosen];
}

//: parse_gid
static union ibv_gid parse_gid(const char *text)
{
	union ibv_gid gid;

	inet_pton(AF_INET6, text, &gid);
	return gid;
}

//: read_gid_table
static int read_gid_table(struct ibv_context *ctx, size_t count, uint32_t flags)
{
	struct ibv_gid_entry *table = calloc(count + 1, sizeof(*table));
	ssize_t found = ibv_query_gid_table(ctx, table, count, flags);

	free(table);
	return found < 0 ? -found : 0;
}

//: local_lid
static uint16_t local_lid(struct ibv_context *ctx, unsigned port)
{
	struct ibv_port_attr attr;

	need("query_port", status(ibv_query_port(ctx, port, &attr)));
	return attr.lid;
}

//: ip_address
static struct sockaddr *ip_address(const char *text, int port)
{
	struct sockaddr_in6 *v6 = calloc(1, sizeof(struct sockaddr_storage));
	struct sockaddr_in *v4 = (struct sockaddr_in *)v6;

	if (inet_pton(AF_INET, text, &v4->sin_addr) == 1)
		v4->sin_family = AF_INET;
	else if (inet_pton(AF_INET6, text, &v6->sin6_addr) == 1)
		v6->sin6_family = AF_INET6;
	v4->sin_port = htons(port);
	return (struct sockaddr *)v4;
}

//: local_address
/* An address of the device's netdev or, where its GIDs name none, of any but the loopback. */
static struct sockaddr *local_address(struct ibv_context *ctx, int family, int port)
{
	unsigned netdev = find_gid(ctx, 1, ANY).ndev_ifindex;
	struct ifaddrs *i;

	need("getifaddrs", status(getifaddrs(&i)));
	while (i && (!i->ifa_addr || i->ifa_addr->sa_family != family ||
		     (netdev ? if_nametoindex(i->ifa_name) != netdev : i->ifa_flags & IFF_LOOPBACK)))
		i = i->ifa_next;
	need("looking for the device's address", i ? 0 : EADDRNOTAVAIL);
	((struct sockaddr_in *)i->ifa_addr)->sin_port = htons(port);
	return i->ifa_addr;
}

//: map_memory
/* The bytes before @from are ordinary memory. A guard page follows the range. */
static uintptr_t map_memory(size_t size, size_t from, int prot, int flags)
{
	/* A huge page is as large as all that one page of 8-byte entries maps. */
	size_t page = (size_t)getpagesize() * (flags & MAP_HUGETLB ? getpagesize() / 8 : 1);
	size_t end = (size + page - 1) / page * page, plain = from / page * page;
	char *room = mmap(NULL, end + 2 * page, PROT_NONE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	char *start = room + (page - (uintptr_t)room % page) % page;
	int fd = flags & MAP_ANONYMOUS ? -1 : memfd_create("memory", 0);

	need("mmap", room == MAP_FAILED ? errno : 0);
	need("mprotect", status(mprotect(start, plain, PROT_READ | PROT_WRITE)));
	need("ftruncate", fd < 0 ? 0 : status(ftruncate(fd, end)));
	if (end > plain && mmap(start + plain, end - plain, prot, flags | MAP_FIXED, fd, 0) == MAP_FAILED)
		need("mmap", errno);
	return (uintptr_t)start;
}

//: set_memlock
static void set_memlock(rlim_t bytes)
{
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (bytes > limit.rlim_max && !setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ bytes, bytes }))
		return;
	limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
	need("setrlimit", status(setrlimit(RLIMIT_MEMLOCK, &limit)));
}

//: keep_capabilities
static void keep_capabilities(uint64_t wanted)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[2];

	need("capget", status(syscall(SYS_capget, &header, sets)));
	sets[0].effective = sets[0].permitted & wanted;
	sets[1].effective = sets[1].permitted & wanted >> 32;
	need("capset", status(syscall(SYS_capset, &header, sets)));
}

//: become_user
/* Only root can. Anyone else is unprivileged already. */
static void become_user(uid_t uid)
{
	if (!getuid())
		need("seteuid", status(seteuid(0) ? -1 : seteuid(uid)));
	keep_capabilities(uid ? 0 : UINT64_MAX);
}

//: shared_inode
static int shared_inode(void)
{
	static int fd = -1;

	return fd < 0 ? fd = memfd_create("xrcd", 0) : fd;
}

//: create_flagged_cq
static struct ibv_cq *create_flagged_cq(struct ibv_context *ctx, struct ibv_cq_init_attr_ex *attr,
					unsigned flags)
{
	if (flags & IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION)
		attr->wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	if (flags & IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN) {
		attr->comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS;
		attr->flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;
	}
	return ibv_cq_ex_to_cq(ibv_create_cq_ex(ctx, attr));
}

//: srq_number
static uint32_t srq_number(struct ibv_srq *srq)
{
	uint32_t number = 0;

	ibv_get_srq_num(srq, &number);
	return number;
}

//: repeat_sge
static struct ibv_sge *repeat_sge(size_t count, struct ibv_sge sge)
{
	struct ibv_sge *list = calloc(count, sizeof(*list));

	for (size_t i = 0; i < count; i++)
		list[i] = sge;
	return list;
}

//: write_atomically
static int write_atomically(struct ibv_qp *qp, const struct ibv_send_wr *wr, uint64_t value)
{
	struct ibv_qp_ex *extended = ibv_qp_to_qp_ex(qp);

	ibv_wr_start(extended);
	extended->wr_id = wr->wr_id;
	extended->wr_flags = wr->send_flags;
	ibv_wr_atomic_write(extended, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, &value);
	return ibv_wr_complete(extended);
}

//: next_completion
/* Waits up to 30 s for a completion of @qp, or of any QP for NULL. Others are held for later. */
static int next_completion(struct ibv_cq *cq, struct ibv_qp *qp, struct ibv_wc *wc)
{
	static struct { struct ibv_cq *cq; struct ibv_wc wc; } held[1024];
	static int count;

	for (int waited = 0; waited < 30000 && count < 1024; waited++) {
		for (int i = 0; i < count; i++) {
			if (held[i].cq == cq && (!qp || held[i].wc.qp_num == qp->qp_num)) {
				*wc = held[i].wc;
				memmove(&held[i], &held[i + 1], (--count - i) * sizeof(held[0]));
				return 0;
			}
		}
		if (ibv_poll_cq(cq, 1, &held[count].wc) == 1)
			held[count++].cq = cq;
		else
			usleep(1000);
	}
	return ETIME;
}

//: await_fd
static bool await_fd(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 30000) == 1;
}

//: next_async_event
static int next_async_event(struct ibv_context *ctx, struct ibv_async_event *event)
{
	if (!await_fd(ctx->async_fd) || ibv_get_async_event(ctx, event))
		return ETIME;
	ibv_ack_async_event(event);
	return 0;
}

//: create_id
static struct rdma_cm_id *create_id(enum rdma_port_space ps)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	return channel && !rdma_create_id(channel, &id, NULL, ps) ? id : NULL;
}

//: next_cm_event
/* With @qp on the id, librdmacm attaches it to a joined group. A new id gets a channel of its own. */
static int next_cm_event(struct rdma_cm_id *id, struct ibv_qp *qp, struct rdma_cm_event *copy)
{
	struct rdma_cm_event *event;

	id->qp = qp;
	if (!await_fd(id->channel->fd))
		return ETIME;
	if (rdma_get_cm_event(id->channel, &event))
		return errno;
	id->qp = NULL;
	*copy = *event;
	rdma_ack_cm_event(event);
	return copy->id == id ? 0 : rdma_migrate_id(copy->id, rdma_create_event_channel());
}

//: set_option
static int set_option(struct rdma_cm_id *id, int level, int name, uint32_t value, size_t length)
{
	uint32_t words[16] = { value };
	uint8_t byte = value;

	return rdma_set_option(id, level, name, length == 1 ? (void *)&byte : words, length);
}

//: join_group
struct group {
	struct rdma_cm_id *id;
	struct sockaddr *addr;
};

static struct group *join_group(struct rdma_cm_id *id, struct sockaddr *addr, uint32_t flags)
{
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = flags,
		.addr = addr,
	};
	struct group *group = malloc(sizeof(*group));

	*group = (struct group){ id, addr };
	return rdma_join_multicast_ex(id, &attr, NULL) ? NULL : group;
}
