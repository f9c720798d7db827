/* Hypotheses on what a process may have: credentials, cgroup limits, files and ports. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>

#include "diagnosis/causes/hypothesis.h"
#include "drivers/driver.h"
#include "model/kernel_function.h"
#include "model/obstacle.h"
#include "util/json.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

/* The InfiniBand specification keeps such Q_Keys for privileged consumers. */
#define CONTROLLED_QKEY 0x80000000

static void blame_capability(const struct evidence *evidence, const char *what,
			     const char *capability)
{
	const struct event *call = evidence->call;
	/* Some kernels test a capability in a helper, whose check does not name it. */
	enum basis basis = evidence__tested(evidence, capability)		       ? BY_CHECK :
			   !evidence->check || check__mentions(evidence->check, "cap") ? BY_FACTS :
											 BY_GUESS;

	hypothesis__add(evidence, basis, "capability",
			"%s needs %s, which this process (uid %" PRId64 ") does not have%s", what,
			capability, call->process->euid, call__capability_note(call));
	evidence__advise(
		evidence, "give the process %s%s", capability,
		process__in_user_namespace(call->process) ? ", outside any user namespace" : "");
	evidence__edit(evidence, EDIT_CAPABILITY, NULL, "%s", capability);
}

static uint16_t bound_port(const struct event *call)
{
	struct value address;

	return event__arg_named(call, call__local_address_field(call), &address) ?
		       sockaddr__port(&address) :
		       0;
}

static void on_capabilities(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	bool lacks_raw = call->call.err == EPERM && process__lacks(call->process, CAP_NET_RAW);

	if (lacks_raw && event__arg_number(call, "qp_type", 0) == IBV_QPT_RAW_PACKET)
		blame_capability(evidence, "a raw packet QP", "CAP_NET_RAW");
	if (lacks_raw && event__arg_number(call, "qkey", 0) & CONTROLLED_QKEY) {
		blame_capability(evidence, "a qkey with the bit 0x80000000", "CAP_NET_RAW");
		evidence__append(evidence, ". Such Q_Keys are reserved for privileged users");
		evidence__advise(evidence,
				 "%s, or use a qkey without that bit, such as %#" PRIx64
				 ", at both ends",
				 evidence__latest(evidence)->cause.fix.text,
				 event__arg_number(call, "qkey", 0) & (CONTROLLED_QKEY - 1));
	}
	if (call->call.err == EACCES && port__is_privileged(bound_port(call)) &&
	    process__lacks(call->process, CAP_NET_BIND_SERVICE))
		blame_capability(evidence, "a port below 1024", "CAP_NET_BIND_SERVICE");
	if (evidence->check)
		for_each_element(const struct check_value, argument,
				 evidence->check->callee_arguments)
			if (argument->symbol && g_str_has_prefix(argument->symbol, "CAP_"))
				blame_capability(evidence, "this request", argument->symbol);
}

/* How the caller differs from the process that made @earlier, or NULL. The caller frees it. */
static char *credentials_change(const struct event *earlier, const struct event *call)
{
	const struct process *before = earlier->process, *now = call->process;
	const struct {
		const char *name;
		int64_t before, now;
	} ids[] = { { "euid", before->euid, now->euid },
		    { "uid", before->uid, now->uid },
		    { "gid", before->gid, now->gid } };

	if (earlier->pid != call->pid)
		return g_strdup_printf(
			"it comes from another process (pid %u), and fork() gives a child credentials of its own",
			earlier->pid);
	if (!before->json || !now->json)
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
		if (ids[i].before != ids[i].now)
			return g_strdup_printf("the process's %s has since changed from %" PRId64
					       " to %" PRId64,
					       ids[i].name, ids[i].before, ids[i].now);
	return before->capabilities == now->capabilities ?
		       NULL :
		       g_strdup("the process's capabilities have since changed");
}

/*
 * write() on an RDMA file tests this before it reads the command. It is the only EACCES of the
 * entry point itself, and ioctl() has no such test.
 */
static void on_credentials(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const char *file = call->call.route == ROUTE_CM ? "event channel" : "context";
	bool seen = evidence->origin && evidence->origin->stack->len == 1;
	g_autofree char *change = NULL;

	if (call->call.err != EACCES ||
	    (call->call.route != ROUTE_CM && call->call.route != ROUTE_WRITE))
		return;
	for_each_pointer(const struct event, earlier, call->history)
		if (!change && earlier->call.file == call->call.file)
			change = credentials_change(earlier, call);
	if (evidence->origin ? !seen : !change)
		return;
	hypothesis__add(evidence, seen ? BY_CHECK : BY_FACTS, "credentials_changed",
			"the %s can be used only with the credentials that it was opened with: %s",
			file, change ?: "they have since changed, as by setuid() or fork()");
	evidence__advise(
		evidence,
		"open the %s in the process that uses it, after any change of user or capabilities",
		file);
	evidence__latest(evidence)->conclusive = true;
}

/* The controller refuses a charge with EAGAIN. A context is a handle, all else an object. */
static void on_cgroup(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const char *resource = event__is(call, "get_context") ? "hca_handle" : "hca_object";
	int64_t limit = process__cgroup_limit(call->process, call->device, resource);

	if (call->call.err != EAGAIN || limit < 0 ||
	    (evidence->origin && !evidence__from_core(evidence)))
		return;
	hypothesis__add(evidence, BY_FACTS, "rdma_cgroup",
			"the RDMA cgroup %s allows %s=%" PRId64 " on %s, and that is used up",
			call->process->cgroup ?: "of the process", resource, limit, call->device);
	evidence__advise(evidence,
			 "raise %s in that cgroup's rdma.max, or free what is no longer needed",
			 resource);
}

static void on_open(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	cause_auto cause = { 0 };

	/* The device's own open() has one EPERM. A device cgroup refuses before that is reached. */
	if (call->call.err == EPERM && evidence__from_core(evidence)) {
		hypothesis__add(evidence, BY_FACTS, "device_namespace",
				"the device belongs to another network namespace than the process");
		evidence__advise(
			evidence,
			"move it there with 'rdma dev set', or share it with 'rdma system set netns shared'");
	} else if (!evidence->origin &&
		   node__explain_refusal(call->call.err, call->process->euid, &cause)) {
		cause__copy(&hypotheses__append(evidence->hypotheses)->cause, &cause);
		evidence__latest(evidence)->conclusive = true;
	}
}

/* The call with which another CM id of the recording bound @port, or NULL. */
static const struct event *find_binding(const struct evidence *evidence, uint16_t port)
{
	for_each_pointer(const struct event, earlier, evidence->related)
		if (bound_port(earlier) == port)
			return earlier;
	return NULL;
}

/* The port that the call names, or else the one that its id was bound to. */
static uint16_t contested_port(const struct event *call)
{
	uint16_t port = bound_port(call);

	for_each_pointer(const struct event, earlier, call->history)
		port = port ?: bound_port(earlier);
	return port;
}

/* Where either address is the wildcard, the errno is that of an address which is not the host's. */
static void on_port(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const json_t *holder = json__at(call->notes, "port_holder");
	bool in_use = call->call.err == EADDRINUSE;
	uint16_t port = contested_port(call);
	unsigned other = port < UINT16_MAX ? port + 1 : port - 1;
	g_autoptr(GString) who = g_string_new(NULL);
	const struct event *binding = find_binding(evidence, port);
	uint32_t pid = binding ? binding->pid : 0;

	if ((!in_use && call->call.err != EADDRNOTAVAIL) || !port)
		return;
	if (binding && (!holder || json__number(holder, "pid", 0) == pid))
		g_string_printf(who, "%s of %s (pid %u)", binding->object->name,
				pid == call->pid ? call->process->comm ?: "this process" :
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
	hypothesis__add(evidence, in_use ? BY_FACTS : BY_GUESS, "port_taken",
			"port %u is held by %s%s", port, who->str,
			in_use ? "" : ", and a wildcard address shares its port with no other");
	evidence__advise(evidence, "release it first, or use a free port such as %u", other);
	if (bound_port(call))
		evidence__edit(evidence, EDIT_PORT, call__local_address_field(call), "%u", other);
}

/* A driver's own tables run out with other errnos. */
static void on_open_files(const struct evidence *evidence)
{
	if (evidence->call->call.err != EMFILE)
		return;
	hypothesis__add(
		evidence, BY_FACTS, "open_files",
		"it needs a file descriptor, and the process has as many as RLIMIT_NOFILE allows");
	evidence__advise(
		evidence,
		"close the channels and contexts that are no longer needed, or raise the limit (ulimit -n)");
}

/*
 * The driver's own verdict on a command comes back as a status, as the firmware's does. But an
 * error of the firmware begins in the function that issues commands, which is then on the stack
 * twice.
 */
static void on_sriov(const struct evidence *evidence)
{
	const struct device *device = host__device(evidence->call->host, evidence->call->device);
	const char *way_out = driver__of(device)->without_sriov;
	const struct origin *origin = evidence->origin;

	if (!way_out || !origin || !origin->inferred_through ||
	    !g_strcmp0(device->sriov_vfs ?: "0", "0"))
		return;
	for (guint i = 1; i < origin->stack->len; i++)
		if (origin->stack->pdata[i] == origin->frame.function)
			return;
	hypothesis__add(
		evidence, BY_FACTS, "sriov",
		"SR-IOV is on for %s (sriov_numvfs is %s), so %s vets every command to the firmware, even the physical function's. Its %s refused this one; the firmware did not",
		device->name, device->sriov_vfs, origin->frame.module, origin->frame.function);
	evidence__advise(evidence, "turn SR-IOV off (%s)%s", way_out,
			 event__is(evidence->call, "alloc_mw") ? ", or do without memory windows" :
								 "");
}

static void on_missing_operation(const struct evidence *evidence)
{
	if (!evidence->origin ||
	    !kernel_function__is(KERNEL_UNSUPPORTED, evidence->origin->frame.function))
		return;
	hypothesis__add(evidence, BY_FACTS, "driver_lacks",
			"the kernel driver of %s does not implement %s", evidence__device(evidence),
			event__verb(evidence->call))
		->conclusive = true;
	evidence__advise(evidence, "do without it on this device, unless a newer kernel has it");
}

void hypotheses__on_resources(const struct evidence *evidence)
{
	on_missing_operation(evidence);
	on_sriov(evidence);
	on_credentials(evidence);
	on_capabilities(evidence);
	on_cgroup(evidence);
	on_port(evidence);
	on_open_files(evidence);
	if (evidence->call->call.route == ROUTE_OPEN)
		on_open(evidence);
}
