/* Notes on the state around a failed call that its arguments do not show: memory and network. */
#include "recording/capture/failure_context.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "model/mapping.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

/* Shared anonymous memory is an unlinked file of this name. */
#define SHARED_ANONYMOUS "dev/zero"

static enum mapping_kind kind_of(const struct ring_mapping *record)
{
	if (!record->end)
		return MAPPING_HOLE;
	if (record->flags & RING_VM_HUGETLB)
		return MAPPING_HUGETLB;
	if (record->flags & RING_VM_DEVICE)
		return MAPPING_DEVICE;
	if (!record->mode || (!record->links && !strcmp(record->name, SHARED_ANONYMOUS)))
		return MAPPING_ANONYMOUS;
	return S_ISREG(record->mode) ? MAPPING_FILE : MAPPING_DEVICE;
}

json_t *failure_context__memory(const struct ring_mapping *record, const struct thread *thread)
{
	struct mapping mapping = {
		.kind = kind_of(record),
		.start = record->start,
		.end = record->end,
		.readable = record->flags & RING_VM_READ,
		.writable = record->flags & RING_VM_WRITE,
		.executable = record->flags & RING_VM_EXEC,
		.shared = record->flags & RING_VM_MAYSHARE,
		.pinned_bytes = record->pinned_pages * getpagesize(),
	};
	g_autofree char *path = NULL;

	/* The kernel gave only the file's name. The rest is known while the process lives. */
	if (record->mode && mapping.kind != MAPPING_ANONYMOUS) {
		path = thread->visible ? mappings__live_path(thread->pid, record->start) : NULL;
		mapping.path = path && strstr(path, record->name) ? path : record->name;
	}
	return mapping__write(&mapping);
}

static bool names_address(const struct wire_call *call)
{
	const char *mask = call->verb->mask_field;
	uint64_t given = mask ? wire_call__number(call, DIRECTION_IN, mask) : 0;
	struct value value;

	for_each_field(field, call->verb->args) {
		if ((field->type != FIELD_GID && field->type != FIELD_SOCKADDR) ||
		    (field->needs && !(field->needs & given)) ||
		    !wire__read(call->raw, call->form, DIRECTION_IN, field, &value))
			continue;
		/* librdmacm starts by binding an AF_IB address, only to see whether it can. */
		if (field->type == FIELD_GID || sockaddr__family(&value) != AF_IB)
			return true;
	}
	return false;
}

bool failure_context__involve_network(const struct wire_call *call)
{
	int err = call->raw->err;

	if (!err)
		return (call->raw->route == ROUTE_KERNEL ||
			(call->raw->route == ROUTE_CM &&
			 call->raw->command == RDMA_USER_CM_CMD_GET_EVENT)) &&
		       wire_call__number(call, DIRECTION_OUT, "status");
	return err == ENETUNREACH || err == EHOSTUNREACH || err == ETIMEDOUT || names_address(call);
}
