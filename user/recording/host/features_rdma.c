/* Probes whether RDMA programs work here, by doing what they do. None of it needs privileges. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/host/host_parts.h"
#include "util/sysfs.h"

static void start_item(GString *seen)
{
	g_string_append(seen, seen->len ? "; " : "");
}

static const char *report(GString *seen, const struct cause *cause)
{
	g_string_append(seen, cause->text);
	return g_intern_string(cause->fix.text);
}

static const char *report_obstacle(GString *seen, struct obstacle obstacle)
{
	cause_auto cause = { 0 };

	start_item(seen);
	obstacle__explain(&obstacle, &cause);
	return report(seen, &cause);
}

static const char *report_no_device(GString *seen, const struct network *local)
{
	struct obstacle lack = host__lack_of_devices(local, true);

	if (lack.kind)
		return report_obstacle(seen, lack);
	g_string_assign(seen, "/sys/class is missing, so the devices are unknown");
	return "mount sysfs on /sys";
}

const char *feature__probe_devices(GString *seen)
{
	network_autoptr *local = host__read_devices();
	bool active = false;

	if (!local->devices.count)
		return report_no_device(seen, local);
	for_each_item(device, local->devices) {
		g_string_append_printf(seen, "%s%s (%s", seen->len ? ", " : "", device->name,
				       device->module ?: "unknown driver");
		for_each_item(port, device->ports) {
			g_string_append_printf(seen, ", port %d %s", (int)port->number,
					       port->state);
			active |= !strcmp(port->state, "ACTIVE");
		}
		g_string_append_c(seen, ')');
	}
	return active ? NULL : "bring the link up; InfiniBand also needs a subnet manager";
}

/* The libraries hide this errno: they go on to wait for a link in /dev/char. */
static const char *try_node(GString *seen, const char *node)
{
	g_autofree char *path = g_strconcat(DEVICE_DIRECTORY, node, NULL);
	int fd = open(path, O_RDWR | O_CLOEXEC), err = errno;
	cause_auto cause = { 0 };

	if (fd >= 0) {
		close(fd);
		return NULL;
	}
	g_string_append_printf(seen, "%s: ", path);
	if (node__explain_refusal(err, geteuid(), &cause))
		return report(seen, &cause);
	g_string_append(seen, g_strerror(err));
	return "see the kernel's log";
}

static const char *try_device(GString *seen, struct ibv_device *device)
{
	struct ibv_context *context;
	const char *remedy;

	start_item(seen);
	remedy = try_node(seen, device->dev_name);
	if (remedy)
		return remedy;
	context = ibv_open_device(device);
	if (context) {
		g_string_append_printf(seen, "it opens %s", device->name);
		ibv_close_device(context);
		return NULL;
	}
	remedy = errno == EAGAIN ? "raise hca_handle in the cgroup's rdma.max" :
				   "run 'verbtrace explain -- ibv_devinfo' as root";
	g_string_append_printf(seen, "it lists %s, and cannot open it: %s", device->name,
			       g_strerror(errno));
	return remedy;
}

static bool is_listed(struct ibv_device **list, const char *name)
{
	while (list && *list && strcmp((*list)->name, name) != 0)
		list++;
	return list && *list;
}

/* One device is enough: a container is often given only some of them. */
const char *feature__probe_libibverbs(GString *seen)
{
	network_autoptr *local = host__read_devices();
	struct ibv_device **list = ibv_get_device_list(NULL);
	const char *remedy = NULL;
	bool opened = false;

	for (struct ibv_device **at = list; at && *at; at++) {
		const char *lack = try_device(seen, *at);

		opened |= !lack;
		remedy = remedy ?: lack;
	}
	for_each_item(device, local->devices) {
		g_autofree char *path = g_strconcat(DEVICE_DIRECTORY, device->uverbs, NULL);
		const char *lack;
		struct stat node;

		if (is_listed(list, device->name))
			continue;
		lack = report_obstacle(seen,
				       obstacle__before(device, stat(path, &node) ? errno : 0));
		remedy = remedy ?: lack;
	}
	if (list)
		ibv_free_device_list(list);
	return opened ? NULL : remedy ?: report_no_device(seen, local);
}

const char *feature__probe_rdma_cm(GString *seen)
{
	const char *remedy = try_node(seen, "rdma_cm");

	if (!remedy)
		g_string_assign(seen, DEVICE_DIRECTORY "rdma_cm opens");
	return remedy && !sysfs__exists("/sys/class/misc/rdma_cm") ? "run 'modprobe rdma_ucm'" :
								     remedy;
}
