/* Asks RDMA netlink for a device's driver, and for who holds CM ports, QPs and other objects. */
#include <arpa/inet.h>
#include <errno.h>
#include <rdma/rdma_netlink.h>
#include <string.h>

#include "recording/host/host_parts.h"
#include "util/json.h"
#include "util/sysfs.h"

#define NLDEV(command) RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_##command)
#define MAX_RESOURCES 65536

/* The kernel's enum rdma_cm_state, which netlink reports and no uapi header has. */
static const char *const states[] = {
	"IDLE",	      "ADDR_QUERY", "ADDR_RESOLVED", "ROUTE_QUERY",    "ROUTE_RESOLVED", "CONNECT",
	"DISCONNECT", "ADDR_BOUND", "LISTEN",	     "DEVICE_REMOVAL", "DESTROYING",
};

/* A walk over one kind of resource on each device. */
struct search {
	uint16_t request;
	int table; /* the attribute that holds the entries */
	void (*offer)(struct search *search, const struct attributes *entry);
	const char *only_device;
	uint32_t number; /* the port or the QP number */
	uint32_t port_space;
	const char *kind;

	const char *device;
	json_t *found;
	int thread, pid; /* the latest owner */
	char comm[16];
};

static int on_entry(const struct nlattr *nest, void *context)
{
	struct search *search = context;
	struct attributes entry;

	attributes__of_nest(&entry, nest);
	search->offer(search, &entry);
	return MNL_CB_OK;
}

static int on_table(const struct nlmsghdr *message, void *context)
{
	struct search *search = context;
	struct attributes reply;

	attributes__of_message(&reply, message, 0);
	if (reply.of[search->table])
		mnl_attr_parse_nested(reply.of[search->table], on_entry, search);
	return json_array_size(search->found) < MAX_RESOURCES ? MNL_CB_OK : MNL_CB_STOP;
}

static int on_queue_pair(const struct nlmsghdr *message, void *context)
{
	struct search *search = context;
	struct attributes entry;

	attributes__of_message(&entry, message, 0);
	search->offer(search, &entry);
	return MNL_CB_STOP;
}

/* Asks for the resources of a device, or of its @port if that is not 0, or for one QP there. */
static bool ask(struct search *search, const struct attributes *device, uint32_t port,
		uint32_t qp_num)
{
	uint32_t buffer[16] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);

	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX,
			 (uint32_t)attributes__number(device, RDMA_NLDEV_ATTR_DEV_INDEX, -1));
	if (port)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_PORT_INDEX, port);
	if (qp_num)
		mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_RES_LQPN, qp_num);
	return netlink__request(NETLINK_RDMA, search->request, qp_num ? NLM_F_ACK : NLM_F_DUMP,
				mnl_nlmsg_get_payload(request), mnl_nlmsg_get_payload_len(request),
				qp_num ? on_queue_pair : on_table, search);
}

/*
 * A dump of QPs ends at the first that its driver cannot query, such as an RSS QP. A QP can also be
 * asked for by its number or its port, but only once it has a port, which mlx5's RSS QPs never do.
 */
static bool ask_for_queue_pairs(struct search *search, const struct attributes *device)
{
	int64_t ports = attributes__number(device, RDMA_NLDEV_ATTR_PORT_INDEX, 0);
	size_t before = json_array_size(search->found);

	for (uint32_t port = 1; search->number && port <= ports; port++)
		if (ask(search, device, port, search->number) || errno == ENOENT)
			return true;
	if (search->number)
		return !search->only_device && ask(search, device, 0, 0);
	if (ask(search, device, 0, 0))
		return true;
	while (!json_array_remove(search->found, before))
		continue;
	for (uint32_t port = 1; port <= ports; port++)
		if (!ask(search, device, port, 0))
			return false;
	return true;
}

static int on_device(const struct nlmsghdr *message, void *context)
{
	struct search *search = context;
	struct attributes device;

	attributes__of_message(&device, message, 0);
	search->device = attributes__text(&device, RDMA_NLDEV_ATTR_DEV_NAME);
	if (search->only_device && g_strcmp0(search->only_device, search->device))
		return MNL_CB_OK;
	if (search->table == RDMA_NLDEV_ATTR_RES_QP)
		return ask_for_queue_pairs(search, &device) ? MNL_CB_OK : MNL_CB_ERROR;
	return ask(search, &device, 0, 0) ? MNL_CB_OK : MNL_CB_ERROR;
}

/* Where ib_core is not loaded, opening the socket would have the kernel load it. */
static bool search__run(struct search *search)
{
	return g_file_test("/sys/class/infiniband", G_FILE_TEST_EXISTS) &&
	       netlink__request(NETLINK_RDMA, NLDEV(GET), NLM_F_DUMP, NULL, 0, on_device, search);
}

static int on_uverbs_node(const struct nlmsghdr *message, void *id)
{
	struct attributes node;

	attributes__of_message(&node, message, 0);
	*(int64_t *)id = attributes__number(&node, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID, 0);
	return MNL_CB_STOP;
}

/* The id is no attribute of the device itself, but of its uverbs node. */
static int ask_for_driver_id(const struct nlmsghdr *message, void *ids)
{
	uint32_t buffer[16] = { 0 };
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct attributes device;
	int64_t id = 0;

	attributes__of_message(&device, message, 0);
	mnl_attr_put_u32(request, RDMA_NLDEV_ATTR_DEV_INDEX,
			 (uint32_t)attributes__number(&device, RDMA_NLDEV_ATTR_DEV_INDEX, -1));
	mnl_attr_put_strz(request, RDMA_NLDEV_ATTR_CHARDEV_TYPE, "uverbs");
	netlink__request(NETLINK_RDMA, NLDEV(GET_CHARDEV), NLM_F_ACK,
			 mnl_nlmsg_get_payload(request), mnl_nlmsg_get_payload_len(request),
			 on_uverbs_node, &id);
	json_object_set_new(ids, attributes__text(&device, RDMA_NLDEV_ATTR_DEV_NAME),
			    json_integer(id));
	return MNL_CB_OK;
}

json_t *host__driver_ids(void)
{
	json_t *ids = json_object();

	netlink__request(NETLINK_RDMA, NLDEV(GET), NLM_F_DUMP, NULL, 0, ask_for_driver_id, ids);
	return ids;
}

/* The kernel names the thread that made an object, and none once that has exited. */
static void find_owner(struct search *search, int thread)
{
	g_autofree char *status = sysfs__read("/proc/%d/status", thread), *comm = NULL;
	const char *line = status ? strstr(status, "\nTgid:") : NULL;

	search->thread = thread;
	search->pid = line ? (int)strtol(line + strlen("\nTgid:"), NULL, 10) : thread;
	comm = sysfs__read("/proc/%d/comm", search->pid);
	g_strlcpy(search->comm, comm ?: "", sizeof(search->comm));
}

static json_t *with_owner(json_t *json, struct search *search, const struct attributes *entry)
{
	int thread = (int)attributes__number(entry, RDMA_NLDEV_ATTR_RES_PID, 0);

	if (thread && thread != search->thread)
		find_owner(search, thread);
	json__put(json, "device", json__string(search->device));
	if (thread)
		json__put(json, "pid", json_integer(search->pid));
	if (thread && !search->kind && *search->comm)
		json__put(json, "comm", json__string(search->comm));
	json__put(json, "kernel_module",
		  json__string(attributes__text(entry, RDMA_NLDEV_ATTR_RES_KERN_NAME)));
	return json;
}

static bool source_has_port(const struct nlattr *source, uint32_t port, char text[INET6_ADDRSTRLEN])
{
	union {
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} address;

	if (!source || mnl_attr_get_payload_len(source) < sizeof(address))
		return false;
	memcpy(&address, mnl_attr_get_payload(source), sizeof(address));
	if (address.v4.sin_family == AF_INET)
		return ntohs(address.v4.sin_port) == port &&
		       inet_ntop(AF_INET, &address.v4.sin_addr, text, INET6_ADDRSTRLEN);
	return address.v6.sin6_family == AF_INET6 && ntohs(address.v6.sin6_port) == port &&
	       inet_ntop(AF_INET6, &address.v6.sin6_addr, text, INET6_ADDRSTRLEN);
}

static void offer_id(struct search *search, const struct attributes *id)
{
	uint64_t number = (uint64_t)attributes__number(id, RDMA_NLDEV_ATTR_RES_STATE, -1);
	const char *state = number < G_N_ELEMENTS(states) ? states[number] : NULL;
	char address[INET6_ADDRSTRLEN];

	if (!source_has_port(id->of[RDMA_NLDEV_ATTR_RES_SRC_ADDR], search->number, address) ||
	    (search->port_space &&
	     attributes__number(id, RDMA_NLDEV_ATTR_RES_PS, 0) != search->port_space))
		return;
	/* Accepted connections share their listener's port. */
	if (search->found && g_strcmp0(state, "LISTEN"))
		return;
	json_decref(search->found);
	search->found = with_owner(json_pack("{si ss* ss}", "port", search->number, "state", state,
					     "address", address),
				   search, id);
}

json_t *host__port_holder(uint16_t port, uint32_t port_space)
{
	struct search search = {
		.request = NLDEV(RES_CM_ID_GET),
		.table = RDMA_NLDEV_ATTR_RES_CM_ID,
		.offer = offer_id,
		.number = port,
		.port_space = port_space,
	};

	search__run(&search);
	return search.found;
}

static void offer_queue_pair(struct search *search, const struct attributes *qp)
{
	json_int_t number = attributes__number(qp, RDMA_NLDEV_ATTR_RES_LQPN, 0);
	json_t *json;

	if (search->number && number != search->number)
		return;
	json = json_pack("{sI si si}", "qp_num", number, "state",
			 (int)attributes__number(qp, RDMA_NLDEV_ATTR_RES_STATE, 0), "type",
			 (int)attributes__number(qp, RDMA_NLDEV_ATTR_RES_TYPE, 0));
	if (qp->of[RDMA_NLDEV_ATTR_RES_RQPN])
		json__put(json, "dest_qp_num",
			  json_integer(attributes__number(qp, RDMA_NLDEV_ATTR_RES_RQPN, 0)));
	json__put(json, "sq_psn",
		  json_integer(attributes__number(qp, RDMA_NLDEV_ATTR_RES_SQ_PSN, 0)));
	json__put(json, "rq_psn",
		  json_integer(attributes__number(qp, RDMA_NLDEV_ATTR_RES_RQ_PSN, 0)));
	json_array_append_new(search->found, with_owner(json, search, qp));
}

json_t *host__queue_pairs(const char *device, uint32_t qp_num)
{
	struct search search = {
		.request = NLDEV(RES_QP_GET),
		.table = RDMA_NLDEV_ATTR_RES_QP,
		.offer = offer_queue_pair,
		.only_device = device,
		.number = qp_num,
		.found = json_array(),
	};

	if (search__run(&search))
		return search.found;
	json_decref(search.found);
	return NULL;
}

static void offer_object(struct search *search, const struct attributes *object)
{
	json_array_append_new(search->found,
			      with_owner(json_pack("{ss}", "kind", search->kind), search, object));
}

#define RESOURCE(name, text)                                                             \
	{                                                                                \
		.request = NLDEV(RES_##name##_GET), .table = RDMA_NLDEV_ATTR_RES_##name, \
		.kind = (text)                                                           \
	}

static const struct search kinds[] = {
	RESOURCE(CTX, "context"), RESOURCE(CM_ID, "CM id"), RESOURCE(PD, "PD"),
	RESOURCE(MR, "MR"),	  RESOURCE(CQ, "CQ"),	    RESOURCE(QP, "QP"),
	RESOURCE(SRQ, "SRQ"),
};

/* Every other object lives in one of these first kinds. */
#define OUTERMOST_KINDS 2

static json_t *list_objects(size_t kind_count)
{
	json_auto_t *objects = json_array();
	bool answered = false;

	/* An older kernel refuses the kinds that it does not track. */
	for (size_t i = 0; i < kind_count; i++) {
		struct search search = kinds[i];

		search.offer = offer_object;
		search.found = objects;
		answered |= search__run(&search);
	}
	return answered ? json_incref(objects) : NULL;
}

json_t *host__objects(void)
{
	return list_objects(G_N_ELEMENTS(kinds));
}

json_t *host__users(void)
{
	return list_objects(OUTERMOST_KINDS);
}
