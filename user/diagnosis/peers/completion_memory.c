/* Checks a failed request's keys, rights and bounds against the regions that were registered. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "diagnosis/peers/peer_cause.h"
#include "util/json.h"
#include "util/text.h"

/* Nothing is claimed of a key that more regions than this have had. */
#define MAX_KEY_USES 256

/* One use of memory through a key. */
struct access {
	const struct qp_end *qp; /* through which it is reached */
	bool remote;
	uint32_t key;
	uint64_t start;
	uint64_t length;
	uint32_t rights;
	const struct incident *incident;
};

static const char *key_name(const struct access *access)
{
	return access->remote ? "rkey" : "lkey";
}

static const char *whose(const struct access *access)
{
	return access->remote ? "the peer's" : "the local";
}

/* Where a moment in the life of a region lies, seen from the failure. */
static enum order order_of(const struct access *access, uint64_t ns)
{
	const struct incident *incident = access->incident;

	return qp_end__order(incident->qp ? incident->qp : access->qp, incident->event->time_ns,
			     access->qp, ns);
}

struct key_search {
	const struct region *found;
	bool uncertain;
};

/* Of the regions that have had the key, the last that may have existed by the failure. */
static struct key_search find_region(const struct access *access)
{
	GHashTable *regions = access->qp->lifetime.recording->regions;
	const GPtrArray *list = g_hash_table_lookup(regions, GUINT_TO_POINTER(access->key));
	const GPtrArray *windows =
		g_hash_table_lookup(regions, GUINT_TO_POINTER(access->key | 0xff));
	struct key_search search = { 0 };

	/* Windows are bound on the data path, so their bounds are not known. */
	if (access->remote && windows && ((struct lifetime *)windows->pdata[0])->kind == OBJECT_MW)
		search.uncertain = true;
	if (list && list->len > MAX_KEY_USES)
		return (struct key_search){ .uncertain = true };
	for (guint i = 0; list && i < list->len; i++) {
		const struct region *region = list->pdata[i];

		if (region->lifetime.kind != OBJECT_MR ||
		    region->lifetime.device != access->qp->lifetime.device ||
		    (access->remote ? region->rkey : region->lifetime.number) != access->key ||
		    order_of(access, region->lifetime.created_ns) == ORDER_AFTER)
			continue;
		if (search.found &&
		    order_of(access, search.found->lifetime.ended_ns) != ORDER_BEFORE)
			search.uncertain = true;
		search.found = region;
	}
	return search;
}

static bool blame_key(const struct access *access, struct peer_cause *verdict)
{
	const struct recording *recording = access->qp->lifetime.recording;
	g_autofree char *owner = lifetime__describe(&access->qp->lifetime);

	if (!access->qp->pd || !access->qp->pd->created_seq || recording->has_gaps ||
	    recording->forgot[OBJECT_MR] || recording->forgot[OBJECT_MW])
		return false;
	peer_cause__blame(
		verdict, "wrong_key",
		"Wrong key: no memory region has %s %#x (%u) in %s, the protection domain of %s",
		key_name(access), access->key, access->key, access->qp->pd->name, owner);
	return peer_cause__advise(verdict, "use the %s that reg_mr returned for that buffer",
				  key_name(access));
}

static bool check_rights(const struct access *access, const struct region *region,
			 struct peer_cause *verdict)
{
	const char *right = constant_set__name(&access_flags, access->rights);

	if (!(access->rights & ~region->access))
		return false;
	peer_cause__blame(verdict, "region_rights",
			  "Missing rights: %s region %s (%s %u) was registered without %s",
			  whose(access), region->lifetime.name, key_name(access), access->key,
			  right);
	return peer_cause__advise(verdict, "add %s to the access flags of that reg_mr", right);
}

static bool check_bounds(const struct access *access, const struct region *region,
			 struct peer_cause *verdict)
{
	uint64_t offset = access->start - region->start;
	const char *noun = access->remote ? "request" : "buffer";
	int64_t opcode = incident__opcode(access->incident);

	if (access->start >= region->start && offset <= region->length &&
	    access->length <= region->length - offset)
		return false;
	if (access->remote && opcode != UNSET)
		noun = opcode == IBV_WR_RDMA_READ		 ? "read" :
		       access->rights == IBV_ACCESS_REMOTE_WRITE ? "write" :
								   "atomic operation";
	if (access->start < region->start || offset > region->length)
		peer_cause__blame(verdict, "out_of_bounds",
				  "The %s lies outside %s region %s: %" PRIu64 " bytes at %#" PRIx64
				  ", where the region is the %" PRIu64 " bytes at %#" PRIx64,
				  noun, whose(access), region->lifetime.name, access->length,
				  access->start, region->length, region->start);
	else
		peer_cause__blame(verdict, "out_of_bounds",
				  "The %s runs past the end of %s region %s: %" PRIu64
				  " bytes at offset %" PRIu64 " of a %" PRIu64 "-byte region",
				  noun, whose(access), region->lifetime.name, access->length,
				  offset, region->length);
	if (access->start < MIN(region->start, region->length))
		return peer_cause__advise(
			verdict, "give an address and not an offset: add %#" PRIx64, region->start);
	return peer_cause__advise(verdict,
				  "keep the request within the %" PRIu64 " bytes from %#" PRIx64
				  ", or register a larger region",
				  region->length, region->start);
}

static bool check_access(const struct access *access, struct peer_cause *verdict)
{
	struct key_search search = find_region(access);
	const struct region *region = search.found;

	/* Nothing checks the key of an empty transfer. */
	if (search.uncertain || !access->length)
		return false;
	if (!region)
		return blame_key(access, verdict);
	if (region->lifetime.falsified)
		return peer_cause__blame_fault(verdict, region->lifetime.falsified);
	if (order_of(access, region->lifetime.ended_ns) == ORDER_BEFORE) {
		peer_cause__blame(verdict, "stale_key",
				  "Stale key: %s region %s (%s %u) %s before the request completed",
				  whose(access), region->lifetime.name, key_name(access),
				  access->key, region->lifetime.ending);
		return peer_cause__advise(verdict,
					  "keep the region registered until its requests complete");
	}
	if (region->pd && access->qp->pd && region->pd != access->qp->pd) {
		peer_cause__blame(
			verdict, "wrong_pd",
			"Wrong protection domain: %s region %s (%s %u) belongs to %s, and its "
			"QP %s to %s",
			whose(access), region->lifetime.name, key_name(access), access->key,
			region->pd->name, access->qp->lifetime.name, access->qp->pd->name);
		return peer_cause__advise(verdict, "register the region in %s",
					  access->qp->pd->name);
	}
	if (region->access == UNSET)
		return false;
	if (check_rights(access, region, verdict) || check_bounds(access, region, verdict))
		return true;
	if (order_of(access, region->lifetime.ended_ns) != ORDER_UNSURE)
		return false;
	return peer_cause__blame(
		verdict, "stale_key",
		"The key, rights and bounds fit %s region %s (%s %u), which %s. So the "
		"key was probably stale; the recordings do not show which came first",
		whose(access), region->lifetime.name, key_name(access), access->key,
		region->lifetime.ending);
}

static uint64_t address_in(const json_t *json, const char *key)
{
	uint64_t address = 0;

	text__parse_number(json__text(json, key, ""), &address);
	return address;
}

uint32_t incident__remote_right(const struct incident *incident)
{
	switch (incident__opcode(incident)) {
	case IBV_WR_RDMA_WRITE:
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		return IBV_ACCESS_REMOTE_WRITE;
	case IBV_WR_RDMA_READ:
		return IBV_ACCESS_REMOTE_READ;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		return IBV_ACCESS_REMOTE_ATOMIC;
	default:
		return 0;
	}
}

bool completion__check_local_memory(const struct incident *incident, struct peer_cause *verdict)
{
	bool is_written = !json__at(incident->request, "opcode") ||
			  incident__remote_right(incident) &
				  (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC);
	json_t *entry;
	size_t i;

	/* The keys of inline data are not looked at. */
	json_array_foreach(json__at(incident->request, "send_flags"), i, entry)
		if (!g_strcmp0(json_string_value(entry), "IBV_SEND_INLINE"))
			return false;
	json_array_foreach(json__at(incident->request, "sg_list"), i, entry) {
		struct access access = {
			.qp = incident->qp,
			.key = json__number(entry, "lkey", 0),
			.start = address_in(entry, "addr"),
			.length = json__number(entry, "length", 0),
			.rights = is_written ? IBV_ACCESS_LOCAL_WRITE : 0,
			.incident = incident,
		};

		if (incident->qp && check_access(&access, verdict))
			return true;
	}
	return false;
}

bool completion__check_remote_memory(const struct incident *incident, struct peer_cause *verdict)
{
	struct access access = {
		.qp = incident->peer,
		.remote = true,
		.key = json__number(incident->request, "rkey", 0),
		.start = address_in(incident->request, "remote_addr"),
		.length = json__number(incident->request, "length", 0),
		.rights = incident__remote_right(incident),
		.incident = incident,
	};

	return incident->peer && json__at(incident->request, "rkey") &&
	       check_access(&access, verdict);
}
