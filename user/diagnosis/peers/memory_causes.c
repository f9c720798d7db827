/* Checks a failed request's keys, rights and bounds against the regions that were registered. */
#include <infiniband/verbs.h>
#include <inttypes.h>

#include "diagnosis/peers/incident.h"

/* Nothing is claimed of a key that more regions than this have had. */
#define MAX_KEY_USES 256

/* One use of memory through a key. */
struct access {
	struct incident *incident;
	const struct qp_end *qp; /* through which it is reached */
	bool remote;
	const char *noun; /* "write" */
	struct keyed_range range;
	uint32_t rights;
	bool in_srq;
};

static const char *key_name(const struct access *access)
{
	return access->remote ? "rkey" : "lkey";
}

/* Where a moment of a region's recording lies, seen from the failure. */
static enum order order_of(const struct access *access, uint64_t ns)
{
	const struct incident *incident = access->incident;

	return qp_end__order(incident->qp ?: access->qp, incident->event->time_ns, access->qp, ns);
}

/* Sets @found to the last region with the key that may have existed by the failure, if certain. */
static bool find_region(const struct access *access, const struct region **found)
{
	const struct recording *recording = access->qp->lifetime.recording;
	uint32_t key = access->range.key;
	const GPtrArray *list = ends__all(recording->ends, REGIONS_BY_KEY, recording, key);
	const GPtrArray *windows =
		ends__all(recording->ends, REGIONS_BY_KEY, recording, key | 0xff);

	/* Windows are bound on the data path, and only a refusal shows their bounds. */
	if (list->len > MAX_KEY_USES ||
	    (access->remote && windows->len &&
	     ((struct lifetime *)windows->pdata[0])->object->kind == OBJECT_MW))
		return false;
	for_each_pointer(const struct region, region, list) {
		if (region->lifetime.object->kind != OBJECT_MR ||
		    region->lifetime.device != access->qp->lifetime.device ||
		    (access->remote ? region->range.key : region->lifetime.number) != key ||
		    order_of(access, region->lifetime.created_ns) == ORDER_AFTER)
			continue;
		if (*found && order_of(access, (*found)->lifetime.ended_ns) != ORDER_BEFORE)
			return false;
		*found = region;
	}
	return true;
}

static bool blame_key(const struct access *access, struct cause *cause)
{
	const struct lifetime *qp = &access->qp->lifetime;

	if (!qp->pd || !qp->pd->created_seq || qp->recording->has_gaps ||
	    qp->recording->forgot[OBJECT_MR] || qp->recording->forgot[OBJECT_MW])
		return false;
	cause__set(cause, "wrong_key",
		   "Wrong key: no memory region has %s %#x (%u) in %s, the protection domain of %s",
		   key_name(access), access->range.key, access->range.key, qp->pd->name,
		   lifetime__describe(qp));
	return cause__advise(cause, "use the %s that reg_mr returned for that buffer",
			     key_name(access));
}

/* @name describes the memory that has these @bounds, and @kind is "region" or "window". */
static bool check_bounds(const struct access *access, const char *name, const char *kind,
			 const struct keyed_range *bounds)
{
	const struct keyed_range *used = &access->range;
	struct cause *cause = access->incident->cause;
	uint64_t start = bounds->addr, length = bounds->length, offset = used->addr - start;

	if (used->addr < start || offset > length)
		cause__set(cause, "out_of_bounds",
			   "The %s lies outside %s: %" PRIu64 " bytes at %#" PRIx64
			   ", where the %s is the %" PRIu64 " bytes at %#" PRIx64,
			   access->noun, name, used->length, used->addr, kind, length, start);
	else if (used->length > length - offset)
		cause__set(cause, "out_of_bounds",
			   "The %s runs past the end of %s: %" PRIu64 " bytes at offset %" PRIu64
			   " of a %" PRIu64 "-byte %s",
			   access->noun, name, used->length, offset, length, kind);
	else
		return false;
	if (used->addr < MIN(start, length))
		return cause__advise(cause, "give an address and not an offset: add %#" PRIx64,
				     start);
	return cause__advise(cause,
			     "keep the request within the %" PRIu64 " bytes from %#" PRIx64
			     ", or %s a larger %s",
			     length, start, g_str_equal(kind, "window") ? "bind" : "register",
			     kind);
}

static bool check_region(const struct access *access, const struct region *region)
{
	const struct lifetime *mr = &region->lifetime, *qp = &access->qp->lifetime;
	uint32_t missing = access->rights & ~region->access;
	const char *right = constant_set__name(&access_flags, missing & -missing);
	struct cause *cause = access->incident->cause;
	enum order ended = order_of(access, mr->ended_ns);
	g_autofree char *name = g_strdup_printf(
		"%s region %s", access->remote ? "the peer's" : "the local", mr->object->name);
	g_autofree char *keyed =
		g_strdup_printf("%s (%s %u)", name, key_name(access), access->range.key);

	if (ended == ORDER_BEFORE) {
		cause__set(cause, "stale_key", "Stale key: %s %s before the request completed",
			   keyed, mr->ending);
		return cause__advise(cause,
				     "keep the region registered until its requests complete");
	}
	/* The keys of a receive in an SRQ belong to the SRQ's protection domain. */
	if (mr->pd && qp->pd && mr->pd != qp->pd && !access->in_srq) {
		cause__set(cause, "wrong_pd",
			   "Wrong protection domain: %s belongs to %s, and its QP %s to %s", keyed,
			   mr->pd->name, qp->object->name, qp->pd->name);
		return cause__advise(cause, "register the region in %s", qp->pd->name);
	}
	if (region->access == UNSET)
		return false;
	if (missing) {
		cause__set(cause, "region_rights", "Missing rights: %s was registered without %s",
			   keyed, right);
		return cause__advise(cause, "add %s to the access flags of that reg_mr", right);
	}
	return check_bounds(access, name, "region", &region->range) ||
	       (ended == ORDER_UNSURE &&
		cause__set(cause, "stale_key",
			   "The key, rights and bounds fit %s, which %s. So the key was probably "
			   "stale; the recordings do not show which came first",
			   keyed, mr->ending));
}

static bool check_access(const struct access *access)
{
	const struct region *region = NULL;

	/* Nothing checks the key of an empty transfer. */
	if (!access->qp || !access->range.length || !find_region(access, &region))
		return false;
	if (!region)
		return blame_key(access, access->incident->cause);
	return incident__blame_fault(access->incident, region->lifetime.falsified) ||
	       check_region(access, region);
}

bool incident__check_local_memory(struct incident *incident)
{
	const struct work_request *request = incident->request;
	struct access access = { incident, incident->qp, .noun = "buffer" };

	/* The keys of inline data are not looked at. */
	if (request->send_flags & IBV_SEND_INLINE)
		return false;
	if (request->receive || work_request__remote_right(request) & ~IBV_ACCESS_REMOTE_WRITE)
		access.rights = IBV_ACCESS_LOCAL_WRITE;
	access.in_srq = request->receive && incident->qp && incident->qp->has_srq;
	if (access.in_srq)
		access.noun = "receive in the SRQ";
	for (unsigned i = 0; i < request->buffer_count; i++) {
		access.range = request->buffers[i];
		if (check_access(&access))
			return true;
	}
	return false;
}

bool incident__check_bind(struct incident *incident)
{
	const struct window_binding *window = &incident->request->window;
	struct access access = { incident, incident->qp,  false,
				 "window", window->range, IBV_ACCESS_MW_BIND };

	if (window->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
		access.rights |= IBV_ACCESS_LOCAL_WRITE;
	return !(window->access & IBV_ACCESS_ZERO_BASED) && check_access(&access);
}

/* The responder's record of a refusal has the latest bind of the window that the key names. */
static bool check_window(const struct access *access)
{
	const struct event *stop = access->qp->stop;
	const struct work_request *refused = stop ? &event__notification(stop)->refused : NULL;
	const char *right = constant_set__name(&access_flags, access->rights);
	struct cause *cause = access->incident->cause;
	const struct window_binding *window;

	if (!refused || !refused->window.known || refused->remote.key != access->range.key)
		return false;
	window = &refused->window;
	if (window->rkey != access->range.key) {
		cause__set(
			cause, "stale_key",
			"Stale key: the request has rkey %u, and the peer's QP last bound that window with rkey %u",
			access->range.key, window->rkey);
		return cause__advise(
			cause, "each bind changes the window's rkey: give the sender the new one");
	}
	if (access->rights & ~window->access) {
		cause__set(cause, "window_rights",
			   "Missing rights: the peer's window (rkey %u) was bound without %s",
			   window->rkey, right);
		return cause__advise(cause, "add %s to the mw_access_flags of that bind", right);
	}
	return !(window->access & IBV_ACCESS_ZERO_BASED) &&
	       check_bounds(access, "the peer's window", "window", &window->range);
}

bool incident__check_remote_memory(struct incident *incident)
{
	const struct work_request *request = incident->request;
	uint32_t right = work_request__remote_right(request);
	const char *noun = right == IBV_ACCESS_REMOTE_READ   ? "read" :
			   right == IBV_ACCESS_REMOTE_WRITE  ? "write" :
			   right == IBV_ACCESS_REMOTE_ATOMIC ? "atomic operation" :
							       "request";
	struct access access = { incident, incident->peer, true, noun, request->remote, right };

	return request->has_remote && incident->peer &&
	       (check_window(&access) || check_access(&access));
}
