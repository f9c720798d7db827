/* Notes on the state around a failed call that its arguments do not show: memory and network. */
#include "recording/capture/failure_context.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/json.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

/* Shared anonymous memory is an unlinked file of this name. */
#define SHARED_ANONYMOUS "dev/zero"

static const char *backing_of(const struct ring_mapping *mapping)
{
	if (!mapping->end)
		return "unmapped";
	if (mapping->flags & RING_VM_HUGETLB)
		return "hugetlb";
	if (mapping->flags & RING_VM_DEVICE)
		return "device";
	if (!mapping->mode || (!mapping->links && !strcmp(mapping->name, SHARED_ANONYMOUS)))
		return "anonymous";
	return S_ISREG(mapping->mode) ? "file" : "device";
}

/* The kernel gave only the file's name. The rest is known for as long as the process lives. */
static json_t *path_of(const struct ring_mapping *mapping, const struct thread *thread)
{
	g_autofree char *path =
		thread->visible ? mappings__live_path(thread->pid, mapping->start) : NULL;

	return json__string(path && strstr(path, mapping->name) ? path : mapping->name);
}

json_t *failure_context__memory(const struct ring_mapping *mapping, const struct thread *thread)
{
	const char *backing = backing_of(mapping);
	json_t *memory = json_object();

	json__put(memory, "start", json__format("0x%" PRIx64, (uint64_t)mapping->start));
	json__put(memory, "backing", json_string(backing));
	json__put(memory, "hole", json_boolean(!mapping->end));
	json__put(memory, "pinned_bytes", json_integer(mapping->pinned_pages * getpagesize()));
	if (!mapping->end)
		return memory;
	json__put(memory, "end", json__format("0x%" PRIx64, (uint64_t)mapping->end));
	json__put(memory, "prot",
		  json__format("%c%c%c", mapping->flags & RING_VM_READ ? 'r' : '-',
			       mapping->flags & RING_VM_WRITE ? 'w' : '-',
			       mapping->flags & RING_VM_EXEC ? 'x' : '-'));
	json__put(memory, "shared", json_boolean(mapping->flags & RING_VM_MAYSHARE));
	if (mapping->mode && strcmp(backing, "anonymous"))
		json__put(memory, "path", path_of(mapping, thread));
	return memory;
}

static bool delivers_error(const struct raw_call *call, const struct verb *verb, enum form form)
{
	struct value status;

	return call->command == RDMA_USER_CM_CMD_GET_EVENT &&
	       wire__read(call, form, DIRECTION_OUT, fields__named(verb->reply, "status"),
			  &status) &&
	       status.number;
}

static bool names_address(const struct raw_call *call, const struct verb *verb, enum form form)
{
	const struct field *mask =
		verb->mask_field ? fields__named(verb->args, verb->mask_field) : NULL;
	uint64_t given = mask ? wire__number(call, form, mask) : 0;
	struct value value;

	for_each_field(field, verb->args) {
		if ((field->type != FIELD_GID && field->type != FIELD_SOCKADDR) ||
		    (field->needs && !(field->needs & given)) ||
		    !wire__read(call, form, DIRECTION_IN, field, &value))
			continue;
		/* librdmacm starts by binding an AF_IB address, only to see whether it can. */
		if (field->type == FIELD_GID || sockaddr__family(&value) != AF_IB)
			return true;
	}
	return false;
}

bool failure_context__involve_network(const struct raw_call *call, const struct verb *verb,
				      enum form form)
{
	if (!call->err)
		return call->route == ROUTE_CM && delivers_error(call, verb, form);
	return call->err == ENETUNREACH || call->err == EHOSTUNREACH || call->err == ETIMEDOUT ||
	       names_address(call, verb, form);
}
