/* Writes, reads and explains what kept a process from a device. */
#include "model/obstacle.h"

#include <errno.h>
#include <inttypes.h>

#include "util/json.h"

/* These are the ids of the causes too. */
static const char *const kinds[] = {
	[OBSTACLE_NO_DEVICE] = "no_device",	 [OBSTACLE_NAMESPACE] = "device_namespace",
	[OBSTACLE_NO_UVERBS] = "no_uverbs",	 [OBSTACLE_NO_NODE] = "no_node",
	[OBSTACLE_DIRECTORY] = "node_mode",	 [OBSTACLE_NO_PROVIDER] = "no_provider",
	[OBSTACLE_NO_DESCRIPTOR] = "open_files",
};

struct obstacle obstacle__before(const struct device *device, int err)
{
	enum obstacle_kind kind = !device->uverbs ? OBSTACLE_NO_UVERBS :
				  err == EACCES	  ? OBSTACLE_DIRECTORY :
				  err		  ? OBSTACLE_NO_NODE :
						    OBSTACLE_NO_PROVIDER;

	return (struct obstacle){ kind, device->name, device->uverbs, device__provider(device) };
}

void obstacle__explain(const struct obstacle *obstacle, struct cause *cause)
{
	const char *id = kinds[obstacle->kind], *device = obstacle->device ?: "the device";
	const char *node = obstacle->node ?: "uverbs*", *provider = obstacle->provider ?: "NAME";

	switch (obstacle->kind) {
	case OBSTACLE_NONE:
		break;
	case OBSTACLE_NO_DEVICE:
		cause__set(cause, id, "The kernel has no RDMA device");
		cause__advise(cause, "load the card's RDMA driver, such as mlx5_ib, or run "
				     "'rdma link add rxe0 type rxe netdev NETDEV'");
		break;
	case OBSTACLE_NAMESPACE:
		cause__set(cause, id,
			   "This host gives each RDMA device to one network namespace, "
			   "and the process's namespace has none");
		cause__advise(cause, "move one there with 'rdma dev set DEVICE netns NAME', or "
				     "share all with 'rdma system set netns shared'");
		break;
	case OBSTACLE_NO_UVERBS:
		cause__set(cause, id,
			   "The kernel has %s, but ib_uverbs does not offer it to programs",
			   device);
		cause__advise(cause, "run 'modprobe ib_uverbs' on the host");
		break;
	case OBSTACLE_NO_NODE:
		cause__set(cause, id,
			   "The kernel has %s, but " DEVICE_DIRECTORY "%s is missing where the "
			   "process runs, so libibverbs does not list it",
			   device, node);
		cause__advise(
			cause,
			"pass the nodes to the container, with '--device "
			"/dev/infiniband' or an RDMA device plugin; on a host, udev makes them");
		break;
	case OBSTACLE_DIRECTORY:
		cause__set(
			cause, id,
			"The kernel has %s, but the process has no permission to reach " DEVICE_DIRECTORY
			"%s (EACCES), so libibverbs does not list it",
			device, node);
		cause__advise(cause,
			      "let the user search the directory: 'chmod 755 /dev/infiniband'");
		break;
	case OBSTACLE_NO_PROVIDER:
		cause__set(
			cause, id,
			"The kernel has %s, but libibverbs has no provider for it, and so does not list it",
			device);
		cause__advise(
			cause,
			"where the program runs, install the providers of the same release as "
			"libibverbs (ibverbs-providers on Debian): it needs "
			"/etc/libibverbs.d/%s.driver and lib%s-rdmav*.so",
			provider, provider);
		break;
	case OBSTACLE_NO_DESCRIPTOR:
		cause__set(cause, id,
			   "%s%s failed with EMFILE: the process has all the %" PRId64
			   " file descriptors that RLIMIT_NOFILE allows",
			   obstacle->node ? "Opening " DEVICE_DIRECTORY : "The search for devices",
			   obstacle->node ?: "", obstacle->open_files);
		cause__advise(cause, "close the channels, contexts and other files that are no "
				     "longer needed, or raise the limit (ulimit -n)");
		break;
	}
}

bool node__explain_refusal(int err, int64_t uid, struct cause *cause)
{
	switch (err) {
	case EACCES:
		cause__set(cause, "node_mode",
			   "uid %" PRId64 " may not open the device's node for reading and writing",
			   uid);
		return cause__advise(cause,
				     "check the modes of the files in /dev/infiniband, which are "
				     "usually 0666, and that it is not mounted with nodev");
	case ENOENT:
		cause__set(cause, "no_node",
			   "the device has no node in this process's /dev/infiniband");
		return cause__advise(
			cause, "load ib_uverbs and rdma_ucm; pass /dev/infiniband to a container");
	case EPERM:
		cause__set(cause, "device_cgroup",
			   "the node is there, but the process's device cgroup does not allow it");
		return cause__advise(
			cause,
			"give it to the container as a device, with '--device /dev/infiniband', "
			"and not as a volume; in a service, use DeviceAllow=");
	case ENXIO:
		cause__set(
			cause, "stale_node",
			"no device has the numbers of this node: it is older than the driver's last start");
		return cause__advise(cause, "restart the container, or make the node again");
	default:
		return false;
	}
}

json_t *obstacle__write(const struct obstacle *obstacle)
{
	cause_auto cause = { 0 };

	obstacle__explain(obstacle, &cause);
	return json_pack("{ss ss so* so* so* sI sI sb so}", "kind", "obstacle", "obstacle",
			 kinds[obstacle->kind], "device", json__string(obstacle->device), "node",
			 json__string(obstacle->node), "provider", json__string(obstacle->provider),
			 "open_files", (json_int_t)obstacle->open_files, "usable",
			 (json_int_t)obstacle->usable, "process_failed", obstacle->process_failed,
			 "text", json__string(cause.text));
}

bool obstacle__read(struct obstacle *obstacle, const json_t *json)
{
	if (!json__is_text(json, "kind", "obstacle"))
		return false;
	*obstacle = (struct obstacle){
		.kind = json__enum(json, "obstacle", kinds, OBSTACLE_NONE),
		.device = json__text(json, "device", NULL),
		.node = json__text(json, "node", NULL),
		.provider = json__text(json, "provider", NULL),
		.open_files = json__number(json, "open_files", 0),
		.usable = json__number(json, "usable", 0),
		.process_failed = json__flag(json, "process_failed"),
	};
	return obstacle->kind;
}
