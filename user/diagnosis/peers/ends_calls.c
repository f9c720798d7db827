/* Sums up the calls on QPs, regions and CM ids. */
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "diagnosis/peers/ends_private.h"
#include "reproduction/rule/rule.h"
#include "util/each.h"
#include "util/json.h"
#include "verbs/sockaddr.h"

#define PSN_MASK 0xffffff

const char *const qp_setting_fields[QP_SETTING_COUNT] = {
	[QP_PORT] = "port_num",
	[QP_ACCESS] = "qp_access_flags",
	[QP_MTU] = "path_mtu",
	[QP_DEST] = "dest_qp_num",
	[QP_RQ_PSN] = "rq_psn",
	[QP_SQ_PSN] = "sq_psn",
	[QP_TIMEOUT] = "timeout",
	[QP_RETRY_CNT] = "retry_cnt",
	[QP_RNR_RETRY] = "rnr_retry",
	[QP_MIN_RNR_TIMER] = "min_rnr_timer",
	[QP_DEST_RD_ATOMIC] = "max_dest_rd_atomic",
	[QP_GID_INDEX] = "ah_attr.grh.sgid_index",
};

static void note_path(struct ends *ends, struct qp_end *qp, const struct event *call)
{
	const struct field *dgid = fields__named(call->verb->args, "ah_attr.grh.dgid");
	const struct port *port =
		device__port(host__device(call->host, call->device), qp->settings[QP_PORT]);
	g_autofree char *destination = NULL;
	const struct gid *gid;
	struct value value;

	if (event__arg_number(call, "ah_attr.is_global", 0) && event__arg(call, dgid, &value)) {
		destination = value__text(dgid, &value);
	} else {
		destination = g_strdup_printf("LID %u",
					      (unsigned)event__arg_number(call, "ah_attr.dlid", 0));
		qp->settings[QP_GID_INDEX] = UNSET;
	}
	qp->path = (struct qp_path){ .port_mtu = port ? port->active_mtu : 0,
				     .destination = ends__string(ends, destination) };
	gid = port__gid(port, qp->settings[QP_GID_INDEX]);
	if (!gid)
		return;
	qp->path.source = ends__string(ends, gid->address);
	qp->path.gid_type = gid->type;
	qp->path.netdev = ends__string(ends, gid->netdev);
	ends__add_address(ends, qp->adapter, gid->address);
}

/* A QP that is reset can be connected anew, so it starts another end. */
static void reset_qp(struct ends *ends, const struct qp_end *qp, const struct event *call)
{
	struct qp_end old = *qp, *next;

	if (call->object->destroyed_seq)
		return;
	object__ref(old.lifetime.pd);
	ends__retire(ends, call->object, call->time_ns, "was reset by its program");
	next = (struct qp_end *)ends__lifetime(ends, call);
	next->lifetime.created_ns = old.lifetime.created_ns;
	next->lifetime.pd = old.lifetime.pd;
	next->type = old.type;
	next->has_srq = old.has_srq;
	next->iwarp = old.iwarp;
}

static void modify_qp(struct ends *ends, struct qp_end *qp, const struct event *call)
{
	uint64_t state = event__arg_number(call, "qp_state", IBV_QPS_UNKNOWN);
	int32_t access = qp->settings[QP_ACCESS];
	struct value value;

	for (size_t i = 0; i < QP_SETTING_COUNT; i++)
		if (event__arg(call, ends->setting_fields[i], &value))
			qp->settings[i] = (int32_t)(value.number & PSN_MASK);
	if (qp->ready_ns != NEVER && access != qp->settings[QP_ACCESS])
		qp->access_ns = call->time_ns;
	if (call->mask & IBV_QP_AV)
		note_path(ends, qp, call);
	if (state == IBV_QPS_RTR && qp->ready_ns == NEVER) {
		qp->ready_ns = call->time_ns;
		qp->ready_seq = call->seq;
	} else if (state == IBV_QPS_ERR && qp->lifetime.ended_ns == NEVER) {
		qp->lifetime.ended_ns = call->time_ns;
		qp->lifetime.ending = "was moved to the error state by its program";
	} else if (state == IBV_QPS_RESET) {
		reset_qp(ends, qp, call);
	}
}

static void apply_to_qp(struct ends *ends, struct qp_end *qp, const struct event *call)
{
	if (verb__creates(call->verb) == OBJECT_QP) {
		qp->lifetime.pd = object__ref(event__arg_object(call, "pd"));
		qp->type = event__arg_number(call, "qp_type", 0);
		qp->has_srq = event__arg_object(call, "srq");
		qp->iwarp = qp->adapter->iwarp;
	} else if (event__is(call, "modify_qp") ||
		   (call->verb->flags & VERB_VENDOR && call->mask)) {
		modify_qp(ends, qp, call);
	}
}

static void apply_to_region(struct region *region, const struct event *call)
{
	if (!verb__creates(call->verb)) {
		/* Whatever rereg_mr changed, nothing is claimed of the region any more. */
		region->access = UNSET;
		g_clear_pointer(&region->lifetime.pd, object__unref);
		return;
	}
	region->lifetime.pd = object__ref(event__arg_object(call, "pd"));
	region->range.key = event__reply_number(call, "rkey", 0);
	region->range.addr = event__arg_number(call, "iova", 0);
	region->range.length = event__arg_number(call, "length", 0);
	if (event__is(call, "reg_mr") || event__is(call, "reg_dmabuf_mr"))
		region->access = (uint32_t)event__arg_number(call, "access", 0);
	if (region->access != UNSET && region->access & IBV_ACCESS_ZERO_BASED)
		region->access = UNSET;
}

/* Reads the address in the argument or reply field @name, unless it is empty. */
static bool read_address(const struct event *call, const char *name, struct value *value)
{
	return (event__arg_named(call, name, value) || event__reply_named(call, name, value)) &&
	       sockaddr__family(value) != AF_UNSPEC;
}

static const char *address_text(struct ends *ends, struct value *value)
{
	g_autoptr(GString) text = g_string_new(NULL);
	const uint32_t no_scope = 0;

	/* Each host has its own number for the link. */
	if (sockaddr__family(value) == AF_INET6)
		memcpy(value->bytes + offsetof(struct sockaddr_in6, sin6_scope_id), &no_scope,
		       sizeof(no_scope));
	sockaddr__format(text, value);
	return ends__string(ends, text->str);
}

static void note_addresses(struct ends *ends, struct cm_end *id, const struct event *call)
{
	struct value value;

	if (read_address(call, "src_addr", &value) ||
	    (event__is(call, "rdma_bind_addr") && read_address(call, "addr", &value))) {
		id->source = address_text(ends, &value);
		if (!id->destination)
			id->port = sockaddr__port(&value);
	}
	if (read_address(call, "dst_addr", &value)) {
		g_autofree char *ip = sockaddr__address(&value);

		id->destination = address_text(ends, &value);
		id->destination_ip = ends__string(ends, ip);
		id->port = sockaddr__port(&value);
	}
}

static void give_qp(struct ends *ends, struct cm_end *id, const struct event *call)
{
	struct qp_end *qp = g_hash_table_lookup(
		ends->live_qps, GUINT_TO_POINTER(event__arg_number(call, "qp_num", 0)));

	if (!qp || qp->id || id->qp || OWNER(&qp->lifetime) != OWNER(&id->lifetime) ||
	    (call->device && qp->lifetime.device != call->device))
		return;
	qp->id = id;
	id->qp = qp;
	if (qp->iwarp)
		qp->ready_ns = call->time_ns;
}

static void note_event(struct cm_end *id, const struct event *call)
{
	uint64_t type = event__reply_number(call, "event", UINT32_MAX);

	id->requested |= type == RDMA_CM_EVENT_CONNECT_REQUEST;
	if (type == RDMA_CM_EVENT_CONNECT_RESPONSE || type == RDMA_CM_EVENT_ESTABLISHED)
		id->connected_ns = call->time_ns + call->call.duration_ns;
}

static void apply_to_id(struct ends *ends, struct cm_end *id, const struct event *call)
{
	note_addresses(ends, id, call);
	if (call->device)
		id->lifetime.device = call->device;
	if (event__is(call, "rdma_get_cm_event"))
		note_event(id, call);
	id->listens |= event__is(call, "rdma_listen");
	if (event__is(call, "rdma_reject"))
		id->rejected_ns = call->time_ns;
	id->accepted |= event__is(call, "rdma_accept");
	if (event__is(call, "rdma_accept") || event__is(call, "rdma_connect"))
		give_qp(ends, id, call);
}

/* The recording holds what the program was told, which the kernel then does not know. */
static bool falsifies_number(const struct event *call)
{
	if (!event__is_injected(call) || !verb__creates(call->verb))
		return false;
	for_each_json(rule, json__at(call->notes, "rules"))
		if (rule__falsifies_number(json_string_value(rule)))
			return true;
	return rule__falsifies_number(event__rule(call));
}

void ends__apply(struct ends *ends, const struct event *call)
{
	struct lifetime *lifetime;

	if (call->verb->flags & VERB_DESTROYS) {
		ends__retire(ends, call->object, call->time_ns,
			     call->object->kind == OBJECT_MR ? "was deregistered" :
							       "was destroyed");
		return;
	}
	lifetime = ends__lifetime(ends, call);
	if (!lifetime)
		return;
	if (!lifetime->falsified && falsifies_number(call))
		lifetime->falsified = event__ref((struct event *)call);
	if (call->object->kind == OBJECT_QP)
		apply_to_qp(ends, (struct qp_end *)lifetime, call);
	else if (call->object->kind == OBJECT_CM_ID)
		apply_to_id(ends, (struct cm_end *)lifetime, call);
	else
		apply_to_region((struct region *)lifetime, call);
}
