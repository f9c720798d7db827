/* What the recorded calls and the CM's tracepoints tell of each RDMA CM id: its device and port. */
#include "recording/capture/cm_ids.h"

#include <errno.h>

#include "recording/capture/instrument.h"
#include "recording/host/host.h"
#include "util/intern.h"
#include "util/json.h"
#include "util/sysfs.h"
#include "verbs/abi.h"
#include "verbs/sockaddr.h"

#define DEVICES "/sys/class/infiniband"

struct cm_id {
	uint32_t file;
	uint32_t pid;
	const char *comm; /* these two are interned */
	const char *device;
	uint32_t port_space;
	uint16_t port;
	bool listens;
};

static bool is(const struct wire_call *call, const char *verb)
{
	return !strcmp(call->verb->name, verb);
}

static struct cm_id *find_or_add(GHashTable *ids, uint32_t number, uint32_t file, bool fresh)
{
	struct cm_id *id = g_hash_table_lookup(ids, GUINT_TO_POINTER(number));

	if (!id || fresh) {
		id = g_new0(struct cm_id, 1);
		g_hash_table_replace(ids, GUINT_TO_POINTER(number), id);
	}
	id->file = file;
	return id;
}

static const char *device_with_guid(uint64_t guid)
{
	g_autofree char *wanted = guid__text(guid);
	g_auto(GStrv) names = sysfs__list(DEVICES);
	const char *found = NULL;

	for (char **name = names; *name; name++) {
		g_autofree char *text = sysfs__read(DEVICES "/%s/node_guid", *name);

		if (g_strcmp0(text, wanted))
			continue;
		/* Two software devices on one interface share a GUID. */
		if (found)
			return NULL;
		found = intern(*name);
	}
	return found;
}

static void learn(struct cm_id *id, const struct wire_call *call, const struct thread *thread)
{
	struct value value;

	id->pid = thread->pid;
	id->comm = intern(thread->facts->comm);
	id->listens |= is(call, "rdma_listen");
	if (wire_call__get(call, DIRECTION_IN, "ps", &value))
		id->port_space = value.number;
	if ((is(call, "rdma_bind_addr") && wire_call__get(call, DIRECTION_IN, "addr", &value)) ||
	    (!id->port && id->port_space &&
	     wire_call__get(call, DIRECTION_OUT, "src_addr", &value)))
		id->port = sockaddr__port(&value);
	if (!id->device && wire_call__get(call, DIRECTION_OUT, "node_guid", &value) && value.number)
		id->device = device_with_guid(value.number);
}

/* A recorded holder comes first: it may have exited since, and the kernel lists only some ids. */
static json_t *find_holder(GHashTable *ids, const struct cm_id *refused, uint16_t port)
{
	uint32_t port_space = refused ? refused->port_space : 0;
	const struct cm_id *holder = NULL;

	for_each_value(const struct cm_id, id, ids)
		if (id != refused && id->port == port && id->port_space == port_space &&
		    (!holder || id->listens))
			holder = id;
	if (!holder)
		return host__port_holder(port, port_space);
	return json_pack("{sIss*sissss*}", "pid", (json_int_t)holder->pid, "comm", holder->comm,
			 "port", port, "state", holder->listens ? "LISTEN" : "ADDR_BOUND", "device",
			 holder->device);
}

static void note_holder(GHashTable *ids, struct record *record, const struct wire_call *call,
			const struct cm_id *id)
{
	uint16_t port = id ? id->port : 0;
	struct value address;

	if (wire_call__get(call, DIRECTION_IN, "addr", &address) ||
	    wire_call__get(call, DIRECTION_IN, "src_addr", &address))
		port = sockaddr__port(&address);
	if (port)
		json__put(call__notes(record), "port_holder", find_holder(ids, id, port));
}

static bool makes_id(const struct wire_call *call)
{
	return is(call, "rdma_create_id") ||
	       wire_call__number(call, DIRECTION_OUT, "event") == RDMA_CM_EVENT_CONNECT_REQUEST;
}

void cm_ids__take_call(GHashTable *ids, struct record *record, const struct wire_call *call,
		       const struct thread *thread)
{
	const char *device = thread->cm_device;
	struct cm_id *id;
	struct value number;

	if (!wire_call__get(call, DIRECTION_IN, "id", &number) &&
	    !wire_call__get(call, DIRECTION_OUT, "id", &number))
		return;
	if (record->call.err) {
		id = g_hash_table_lookup(ids, GUINT_TO_POINTER(number.number));
	} else {
		id = find_or_add(ids, number.number, record->call.file, makes_id(call));
		id->device = id->device ?: device;
		learn(id, call, thread);
	}
	if (id && id->device)
		device = id->device;
	if (device)
		json__put(call__notes(record), "device", json__string(device));
	if (record->call.err == EADDRINUSE || record->call.err == EADDRNOTAVAIL)
		note_holder(ids, record, call, id);
	if (!record->call.err && is(call, "rdma_destroy_id"))
		g_hash_table_remove(ids, GUINT_TO_POINTER(number.number));
}

json_t *cm_ids__take_event(GHashTable *ids, const struct ring_cm *event)
{
	const char *device = event->device[0] ? intern(event->device) : NULL;

	/* A connection request comes under the listener's id, which may serve every device. */
	if (device && event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		find_or_add(ids, event->id, event->file, false)->device = device;
	if (!event->status)
		return NULL;
	return json_pack("{sssssiss*sssIsIso}", "kind", "cm_trace", "event",
			 rdma_event_str(event->event), "status", event->status, "device", device,
			 "object_kind", "id", "file", (json_int_t)event->file, "handle",
			 (json_int_t)event->id, "text",
			 json__format("the kernel queued %s with status %d",
				      rdma_event_str(event->event), event->status));
}

static gboolean is_of_file(void *number G_GNUC_UNUSED, void *id, void *file)
{
	return ((struct cm_id *)id)->file == GPOINTER_TO_UINT(file);
}

void cm_ids__close_file(GHashTable *ids, uint32_t file)
{
	g_hash_table_foreach_remove(ids, is_of_file, GUINT_TO_POINTER(file));
}

GHashTable *cm_ids__new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}
