/* Gathers the host's facts: its kernel, its libraries, its devices and its network. */
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "recording/host/host_parts.h"
#include "util/build_id.h"
#include "util/json.h"
#include "util/sysfs.h"

void host__put_text(json_t *object, const char *key, char *text)
{
	if (text && *text)
		json__put(object, key, json__string(text));
	g_free(text);
}

char *host__lockdown(void)
{
	g_autofree char *modes = sysfs__read("/sys/kernel/security/lockdown");
	const char *chosen = modes ? strchr(modes, '[') : NULL;

	return chosen ? g_strndup(chosen + 1, strcspn(chosen + 1, "]")) : NULL;
}

/* rdma-core has no version call, but its release is in the file's name: libibverbs.so.1.14.44.0. */
static char *library_version(void *function)
{
	g_autofree char *path = NULL;
	const char *suffix;
	Dl_info library;

	if (dladdr(function, &library))
		path = realpath(library.dli_fname, NULL);
	suffix = path ? g_strrstr(path, ".so.") : NULL;
	return suffix ? g_strdup(suffix + strlen(".so.")) : NULL;
}

json_t *host__snapshot(void)
{
	json_t *facts = json_object();
	struct utsname names = { 0 };

	uname(&names);
	json__put(facts, "hostname", json__string(names.nodename));
	json__put(facts, "verbtrace", json_string(VERSION));
	json__put(facts, "kernel.release", json__string(names.release));
	json__put(facts, "kernel.version", json__string(names.version));
	json__put(facts, "kernel.machine", json__string(names.machine));
	json__put(facts, "kernel.page_size", json_integer(getpagesize()));
	host__put_text(facts, "kernel.build_id", build_id__read("/sys/kernel/notes"));
	host__put_text(facts, "kernel.boot_id", sysfs__read("/proc/sys/kernel/random/boot_id"));
	host__put_text(facts, "kernel.lockdown", host__lockdown());
	host__put_text(facts, "libraries.libibverbs", library_version(ibv_open_device));
	host__put_text(facts, "libraries.librdmacm", library_version(rdma_create_id));
	json__put(facts, "devices", host__devices());
	host__add_network(facts);
	return facts;
}

struct network *host__read_devices(void)
{
	json_auto_t *facts = json_pack("{so}", "devices", host__devices());

	return network__new(facts);
}

struct obstacle host__lack_of_devices(const struct network *local, bool own_network)
{
	g_autofree char *shared = sysfs__read("/sys/module/ib_core/parameters/netns_mode");

	if (!sysfs__exists("/sys/class"))
		return (struct obstacle){ OBSTACLE_NONE };
	if (!g_strcmp0(shared, "N") && (!own_network || !local->devices.count))
		return (struct obstacle){ OBSTACLE_NAMESPACE };
	for_each_item(device, local->devices)
		if (device->uverbs)
			return (struct obstacle){ OBSTACLE_NONE };
	return local->devices.count ? obstacle__before(local->devices.items, 0) :
				      (struct obstacle){ OBSTACLE_NO_DEVICE };
}

json_t *host__network(void)
{
	network_autoptr *local = host__read_devices();
	json_t *network = json_object(), *gids = json_array();

	host__add_network(network);
	for_each_item(device, local->devices)
		for_each_item(port, device->ports)
			for_each_item(gid, port->gids)
				json_array_append_new(
					gids, json_pack("{sI ss ss ss* ss sI}", "index",
							(json_int_t)gid->index, "gid", gid->address,
							"type", gid_type__name(gid->type), "netdev",
							gid->netdev, "device", device->name, "port",
							(json_int_t)port->number));
	json__put(network, "gids", gids);
	return network;
}

json_t *host__network_of(pid_t pid)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/ns/net", pid);
	int ours = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	int theirs = open(path, O_RDONLY | O_CLOEXEC);
	/* Rights over its namespace do not imply the right to come back, so try that first. */
	bool entered = !setns(ours, CLONE_NEWNET) && !setns(theirs, CLONE_NEWNET);
	json_t *network = host__network();

	if (entered)
		setns(ours, CLONE_NEWNET);
	if (theirs >= 0)
		close(theirs);
	if (ours >= 0)
		close(ours);
	return network;
}
