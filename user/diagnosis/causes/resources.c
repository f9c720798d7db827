/* Hypotheses on what a process may have: capabilities, cgroup limits, files and ports. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "util/json.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

static void blame_capability(GPtrArray *hypotheses, const struct event *call, const char *what,
			     const char *capability)
{
	struct hypothesis *hypothesis = hypothesis__add(
		hypotheses, true,
		"%s needs %s, which this process (uid %" PRId64 ") does not have%s", what,
		capability, json__number(call->process, "euid", -1), call__capability_note(call));

	hypothesis__advise(hypothesis, "give the process %s%s", capability,
			   process__has_own_users(call->process) ? ", outside any user namespace" :
								   "");
	hypothesis__edit(hypothesis, EDIT_CAPABILITY, NULL, capability);
}

static uint16_t bound_port(const struct event *call)
{
	struct value address;

	if (event__arg(call,
		       fields__named(call->verb->args,
				     event__is(call, "rdma_bind_addr") ? "addr" : "src_addr"),
		       &address))
		return sockaddr__port(&address);
	return 0;
}

static void on_capabilities(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	bool raw = event__arg_number(call, "qp_type", 0) == IBV_QPT_RAW_PACKET;
	json_t *argument;
	size_t i;

	if (call->call.err == EPERM && raw && evidence__lacks(evidence, CAP_NET_RAW))
		blame_capability(hypotheses, call, "a raw packet QP", "CAP_NET_RAW");
	if (call->call.err == EACCES && port__is_privileged(bound_port(call)) &&
	    evidence__lacks(evidence, CAP_NET_BIND_SERVICE))
		blame_capability(hypotheses, call, "a port below 1024", "CAP_NET_BIND_SERVICE");
	json_array_foreach(json__at(call->notes, "check.callee_arguments"), i, argument)
		if (g_str_has_prefix(json__text(argument, "symbol", ""), "CAP_"))
			blame_capability(hypotheses, call, "this request",
					 json__text(argument, "symbol", ""));
}

/*
 * The controller refuses a charge with EAGAIN. A context counts as a handle, all else as an object.
 */
static void on_cgroup(GPtrArray *hypotheses, const struct event *call)
{
	const char *resource = event__is(call, "get_context") ? "hca_handle" : "hca_object";
	const json_t *limits =
		call->device ?
			json_object_get(json__at(call->process, "rdma_cgroup.max"), call->device) :
			NULL;
	int64_t limit = json__number(limits, resource, -1);
	const char *origin = json__text(call->notes, "origin.function", NULL);

	if (call->call.err != EAGAIN || limit < 0 || (origin && !strstr(origin, "rdmacg")))
		return;
	hypothesis__advise(hypothesis__add(hypotheses, true,
					   "the RDMA cgroup %s allows %s=%" PRId64
					   " on %s, and that is used up",
					   json__text(call->process, "cgroup", "of the process"),
					   resource, limit, call->device),
			   "raise %s in that cgroup's rdma.max, or free what is no longer needed",
			   resource);
}

static void on_open(GPtrArray *hypotheses, const struct event *call)
{
	if (call->call.err == EACCES)
		hypothesis__advise(
			hypothesis__add(hypotheses, true,
					"uid %" PRId64
					" may not open the device's node for reading and writing",
					json__number(call->process, "euid", -1)),
			"check the modes of the files in /dev/infiniband");
	if (call->call.err == ENOENT)
		hypothesis__advise(
			hypothesis__add(hypotheses, true,
					"the device has no node in this process's /dev/infiniband"),
			"load ib_uverbs and rdma_ucm; pass /dev/infiniband to a container");
	/* That function has one EPERM, and a device cgroup refuses before it is reached. */
	if (call->call.err == EPERM &&
	    json__is_text(call->notes, "origin.function", "ib_uverbs_open"))
		hypothesis__advise(
			hypothesis__add(
				hypotheses, true,
				"the device belongs to another network namespace than the process"),
			"move it there with 'rdma dev set', or share it with 'rdma system set netns shared'");
}

/* A CM id of the recording that bound @port with success. */
static const struct object *find_binder(const struct evidence *evidence, uint16_t port,
					uint32_t *pid)
{
	for (guint i = 0; i < evidence->live->len; i++) {
		const struct object *id = evidence->live->pdata[i];

		for (guint j = 0; id->kind == OBJECT_CM_ID && j < id->history->len; j++) {
			const struct event *earlier = id->history->pdata[j];

			*pid = earlier->pid;
			if (!object__is_same(id, evidence->call->object) &&
			    bound_port(earlier) == port)
				return id;
		}
	}
	return NULL;
}

/* The port that the call names, or else the one that its id was bound to. */
static uint16_t contested_port(const struct event *call)
{
	uint16_t port = bound_port(call);

	for (guint i = 0; !port && call->history && i < call->history->len; i++)
		port = bound_port(call->history->pdata[i]);
	return port;
}

/* Where either address is the wildcard, the errno is that of an address which is not the host's. */
static void on_port(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const json_t *holder = json__at(call->notes, "port_holder");
	bool in_use = call->call.err == EADDRINUSE;
	uint16_t port = contested_port(call);
	g_autofree char *other = g_strdup_printf("%u", port < UINT16_MAX ? port + 1 : port - 1);
	g_autoptr(GString) who = g_string_new(NULL);
	const struct object *id;
	struct hypothesis *hypothesis;
	uint32_t pid = 0;

	if ((!in_use && call->call.err != EADDRNOTAVAIL) || !port)
		return;
	id = find_binder(evidence, port, &pid);
	if (id && (!holder || json__number(holder, "pid", 0) == pid))
		g_string_printf(who, "%s of %s (pid %u)", id->name,
				pid == call->pid ?
					json__text(call->process, "comm", "this process") :
					"another recorded process",
				pid);
	else if (holder)
		g_string_printf(who, "%s (pid %" PRId64 ")",
				json__text(holder, "comm", "the kernel"),
				json__number(holder, "pid", 0));
	else
		return;
	if (json__text(holder, "state", NULL))
		g_string_append_printf(who, ", in state %s", json__text(holder, "state", ""));
	hypothesis = hypothesis__add(
		hypotheses, in_use, "port %u is held by %s%s", port, who->str,
		in_use ? "" : ", and a wildcard address shares its port with no other");
	hypothesis__advise(hypothesis, "release it first, or use a free port such as %s", other);
	if (bound_port(call))
		hypothesis__edit(hypothesis, EDIT_PORT,
				 event__is(call, "rdma_bind_addr") ? "addr" : "src_addr", other);
}

/* A driver's own tables run out with other errnos. */
static void on_open_files(GPtrArray *hypotheses, const struct event *call)
{
	if (call->call.err == EMFILE)
		hypothesis__advise(
			hypothesis__add(
				hypotheses, true,
				"it needs a file descriptor, and the process has as many as RLIMIT_NOFILE allows"),
			"close the channels and contexts that are no longer needed, or raise the limit (ulimit -n)");
}

void hypotheses__on_resources(GPtrArray *hypotheses, const struct evidence *evidence)
{
	on_capabilities(hypotheses, evidence);
	on_cgroup(hypotheses, evidence->call);
	on_port(hypotheses, evidence);
	on_open_files(hypotheses, evidence->call);
	if (evidence->call->call.route == ROUTE_OPEN)
		on_open(hypotheses, evidence->call);
}
