/* Opens devices, and resolves symbolic GIDs and addresses. */
#include "reproduction/replay/local_devices.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "recording/host/host.h"
#include "reproduction/replay/identity.h"
#include "reproduction/scenario/directive.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/text.h"

#define MAX_GIDS 1024
#define IPOIB_ADDRESS_SIZE 20

struct opened {
	struct ibv_context *context;
	struct ibv_gid_entry *gids; /* read on first use */
	ssize_t gid_count;
};

struct local_devices {
	const char *forced;
	const struct step *line; /* the latest device line, or NULL */
	char *wanted; /* its driver and transport, for messages */
	struct ibv_device **devices;
	GHashTable *opened; /* "rxe0 0" -> struct opened */
	struct opened *current;
};

struct local_devices *local_devices__new(const char *forced_device)
{
	struct local_devices *local = g_new0(struct local_devices, 1);

	local->forced = forced_device;
	local->opened = g_hash_table_new(g_str_hash, g_str_equal);
	return local;
}

static const struct network *host_devices(void)
{
	static struct network *known;

	if (!known)
		known = host__read_devices();
	return known;
}

void local_devices__preload(void)
{
	static bool loaded;
	struct ibv_device **devices = loaded ? NULL : ibv_get_device_list(NULL);

	if (devices)
		ibv_free_device_list(devices);
	loaded = true;
	host_devices();
}

/* Whether @device has the driver and the transport that the device line gives, if it gives any. */
static bool is_alike(const struct local_devices *local, const struct ibv_device *device)
{
	uint64_t driver = local->line ? step__number(local->line, "driver") : 0;
	uint64_t transport = local->line ? step__number(local->line, "transport") : 0;
	const struct device *facts;

	if (!driver && !transport)
		return true;
	facts = network__device(host_devices(), device->name);
	return facts && (!driver || facts->driver_id == driver) &&
	       (!transport || facts->transport == transport);
}

/* "siw", or "mlx5_ib (RoCE)". */
static char *describe_wanted(const struct step *line)
{
	g_autofree char *driver = step__get(line, "driver"),
			*transport = step__get(line, "transport");

	if (driver && transport)
		return g_strdup_printf("%s (%s)", driver, transport);
	return g_strdup(driver ?: transport);
}

/* A name is the weaker sign: devices get renamed, and any of them can have any name. */
static int rank_device(const struct local_devices *local, const struct ibv_device *device)
{
	const char *name = local->forced ?: local->line ? local->line->text : "";
	bool named = !g_ascii_strcasecmp(device->name, name);

	if (local->forced)
		return named;
	if (is_alike(local, device))
		return 3 + named;
	return local->line->same_driver ? 0 : 1 + named;
}

static struct ibv_device *find_device(struct local_devices *local)
{
	struct ibv_device *best = NULL;
	int best_rank = 0;

	if (!local->devices)
		local->devices = ibv_get_device_list(NULL);
	if (!local->devices || !local->devices[0]) {
		fail(-ENODEV,
		     "this host has no RDMA device (add one with 'rdma link add', or run it under verbtrace-vm)");
		return NULL;
	}
	for (struct ibv_device **device = local->devices; *device; device++) {
		int rank = rank_device(local, *device);

		if (rank > best_rank) {
			best = *device;
			best_rank = rank;
		}
	}
	if (!best && local->forced)
		fail(-ENODEV, "this host has no device '%s' (its first is %s)", local->forced,
		     local->devices[0]->name);
	else if (!best)
		fail(-ENODEV,
		     "%s was a device of %s, and this host has none ('--device %s' makes replay and extract use another driver)",
		     local->line->text, local->wanted, local->devices[0]->name);
	return best;
}

static int open_context(struct local_devices *local, uint64_t number)
{
	struct ibv_device *device = find_device(local);
	g_autofree char *key = NULL;
	struct ibv_context *context;

	if (!device)
		return -ENODEV;
	key = g_strdup_printf("%s %" G_GUINT64_FORMAT, device->name, number);
	local->current = g_hash_table_lookup(local->opened, key);
	if (local->current)
		return 0;
	context = ibv_open_device(device);
	if (!context)
		return fail_errno(-errno ?: -EIO, "cannot open %s", device->name);
	local->current = g_new0(struct opened, 1);
	local->current->context = context;
	g_hash_table_insert(local->opened, g_steal_pointer(&key), local->current);
	return 0;
}

int local_devices__select(struct local_devices *local, const struct step *step, char *remark,
			  size_t size)
{
	const struct ibv_device *device;
	int err;

	local->line = step;
	g_free(local->wanted);
	local->wanted = describe_wanted(step);
	err = open_context(local, step__number(step, "context"));
	if (err)
		return err;
	device = local->current->context->device;
	if (!is_alike(local, device))
		g_snprintf(remark, size,
			   "%s stands in, but is no device of %s: outcomes may differ",
			   device->name, local->wanted);
	else if (!local->forced && g_ascii_strcasecmp(device->name, step->text))
		g_snprintf(remark, size, "this host has no such device, so %s stands in",
			   device->name);
	return 0;
}

int local_devices__check_bound(struct local_devices *local, const struct ibv_device *device)
{
	if (local->forced || is_alike(local, device) || !local->line->same_driver)
		return 0;
	return fail(-ENODEV, "the connection manager chose %s, which is no device of %s",
		    device->name, local->wanted);
}

struct ibv_context *local_devices__context(struct local_devices *local)
{
	return local->current || !open_context(local, 0) ? local->current->context : NULL;
}

struct ibv_device *local_devices__device(struct local_devices *local)
{
	return local->current ? local->current->context->device : find_device(local);
}

static struct opened *with_gids(struct local_devices *local)
{
	struct opened *opened = local_devices__context(local) ? local->current : NULL;

	if (opened && !opened->gids) {
		opened->gids = g_new(struct ibv_gid_entry, MAX_GIDS);
		opened->gid_count = ibv_query_gid_table(opened->context, opened->gids, MAX_GIDS, 0);
	}
	return opened;
}

/* How well @entry fits: 0 if not at all. */
static int rank_gid(const struct ibv_gid_entry *entry, struct symbolic_gid wanted)
{
	enum gid_family family = gid__family(entry->gid.raw);
	bool v1 = entry->gid_type == IBV_GID_TYPE_ROCE_V1;

	if ((wanted.family != GID_ANY && family != wanted.family) || (wanted.roce_v1 && !v1))
		return 0;
	return 1 + 2 * (family == GID_IPV4) + !v1;
}

int local_devices__find_gid(struct local_devices *local, unsigned port, struct symbolic_gid wanted,
			    struct ibv_gid_entry *entry)
{
	struct opened *opened = with_gids(local);
	g_autoptr(GString) text = g_string_new(NULL);
	int best = 0;

	if (!opened)
		return -ENODEV;
	for (ssize_t i = 0; i < opened->gid_count; i++) {
		/* A port that does not exist is for the kernel to refuse, so another will do. */
		int rank = rank_gid(&opened->gids[i], wanted);

		rank += rank && opened->gids[i].port_num == port ? 8 : 0;
		if (rank > best) {
			best = rank;
			*entry = opened->gids[i];
		}
	}
	if (best)
		return 0;
	operand__format(text, &(struct operand){ .kind = OPERAND_GID, .gid = wanted });
	return fail(-ENOENT, "%s%s has no GID that fits %s (see 'ibv_devinfo -v')",
		    opened->context->device->name,
		    opened->context->device->transport_type == IBV_TRANSPORT_IWARP ?
			    ", an iWARP device," :
			    "",
		    text->str);
}

/* An iWARP GID starts with the MAC address, and an IPoIB address ends with the port's GUID. */
static bool carries_gid(const struct sockaddr_ll *link, const struct ibv_gid_entry *entry)
{
	const uint8_t *hardware = (const uint8_t *)link + offsetof(struct sockaddr_ll, sll_addr);

	if (entry->ndev_ifindex)
		return (uint32_t)link->sll_ifindex == entry->ndev_ifindex;
	if (link->sll_halen == IPOIB_ADDRESS_SIZE)
		return !memcmp(hardware + IPOIB_ADDRESS_SIZE - 8, entry->gid.raw + 8, 8);
	return link->sll_halen && !memcmp(hardware, entry->gid.raw, MIN(link->sll_halen, 16));
}

static bool has_family(const struct ifaddrs *interface, int family)
{
	return interface->ifa_addr && interface->ifa_addr->sa_family == family;
}

static bool copy_netdev_address(const struct ibv_gid_entry *entry, int family,
				struct sockaddr *address)
{
	const char *netdev = NULL;
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *i = all; i && !netdev; i = i->ifa_next)
		if (has_family(i, AF_PACKET) && carries_gid((void *)i->ifa_addr, entry))
			netdev = i->ifa_name;
	for (const struct ifaddrs *i = all; i && netdev && !found; i = i->ifa_next) {
		found = has_family(i, family) && !strcmp(i->ifa_name, netdev);
		if (found)
			memcpy(address, i->ifa_addr,
			       family == AF_INET ? sizeof(struct sockaddr_in) :
						   sizeof(struct sockaddr_in6));
	}
	freeifaddrs(all);
	return found;
}

int local_devices__find_address(struct local_devices *local, enum gid_family family, uint16_t port,
				struct sockaddr *address)
{
	struct ibv_gid_entry entry;
	int err =
		local_devices__find_gid(local, 1, (struct symbolic_gid){ GID_ANY, false }, &entry);

	if (err)
		return err;
	if (!copy_netdev_address(&entry, family == GID_IPV6 ? AF_INET6 : AF_INET, address))
		return fail(-ENOENT,
			    "the netdev of %s has no IPv%d address (add one with 'ip address add')",
			    local_devices__device(local)->name, family == GID_IPV6 ? 6 : 4);
	/* Both families keep the port in the same place. */
	((struct sockaddr_in *)(void *)address)->sin_port = htons(port);
	return 0;
}

static int query_port(struct local_devices *local, unsigned port, struct ibv_port_attr *attr)
{
	struct ibv_context *context = local_devices__context(local);
	int err = context ? ibv_query_port(context, port, attr) : ENODEV;

	if (err && context)
		return fail_errno(-err, "cannot query port %u of %s", port, context->device->name);
	return -err;
}

int local_devices__find_lid(struct local_devices *local, unsigned port, uint16_t *lid)
{
	struct ibv_port_attr attr = { 0 };
	int err = query_port(local, port, &attr);

	*lid = attr.lid;
	return err;
}

static bool same_host(const struct sockaddr *a, const struct sockaddr *b)
{
	const struct sockaddr_in6 *a6 = (const void *)a, *b6 = (const void *)b;
	const struct sockaddr_in *a4 = (const void *)a, *b4 = (const void *)b;

	if (a->sa_family != b->sa_family)
		return false;
	if (a->sa_family == AF_INET)
		return a4->sin_addr.s_addr == b4->sin_addr.s_addr;
	return a->sa_family == AF_INET6 && IN6_ARE_ADDR_EQUAL(&a6->sin6_addr, &b6->sin6_addr) &&
	       (!a6->sin6_scope_id || a6->sin6_scope_id == b6->sin6_scope_id);
}

bool address__is_local(const struct sockaddr *address)
{
	struct ifaddrs *all;
	bool local = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *i = all; i && !local; i = i->ifa_next)
		local = i->ifa_addr && same_host(address, i->ifa_addr);
	freeifaddrs(all);
	return local;
}

bool local_devices__is_local_path(struct local_devices *local, const struct ibv_ah_attr *path)
{
	struct opened *opened = with_gids(local);
	bool infiniband = false, listed = false;
	uint16_t lid;

	for (ssize_t i = 0; opened && i < opened->gid_count; i++) {
		const struct ibv_gid_entry *entry = &opened->gids[i];

		infiniband |=
			entry->port_num == path->port_num && entry->gid_type == IBV_GID_TYPE_IB;
		listed |= !memcmp(&entry->gid, &path->grh.dgid, sizeof(entry->gid));
	}
	if (!infiniband)
		return listed;
	return (listed || !path->is_global) &&
	       !local_devices__find_lid(local, path->port_num, &lid) && lid == path->dlid;
}

static int check_transport(struct local_devices *local, const struct operand *need)
{
	struct ibv_port_attr attr = { 0 };
	enum transport transport;
	int err = query_port(local, 1, &attr);

	if (err)
		return err;
	if (local_devices__device(local)->transport_type == IBV_TRANSPORT_IWARP)
		transport = TRANSPORT_IWARP;
	else
		transport = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? TRANSPORT_ROCE :
									 TRANSPORT_INFINIBAND;
	if (transport == need->value.number)
		return 0;
	return fail(-ENODEV, "%s is %s", local_devices__device(local)->name,
		    constant_set__name(need->field->constants, transport));
}

static int refuse_missing_bits(const struct operand *need, uint64_t held, const char *holder)
{
	struct value missing = { .number = need->value.number & ~held };
	g_autofree char *text = value__text(need->field, &missing);

	return missing.number ? fail(-ENODEV, "%s lacks %s", holder, text) : 0;
}

static int check_device_flags(struct local_devices *local, const struct operand *need)
{
	struct ibv_context *context = local_devices__context(local);
	struct ibv_device_attr attr;
	int err;

	if (!context)
		return -ENODEV;
	err = ibv_query_device(context, &attr);
	if (err)
		return fail_errno(-err, "cannot query %s", context->device->name);
	return refuse_missing_bits(need, attr.device_cap_flags, context->device->name);
}

/* Connecting a datagram socket looks the route up and sends nothing. */
static int check_no_route(const struct ibv_gid_entry *entry)
{
	struct sockaddr_in6 address = { .sin6_family = AF_INET6,
					.sin6_port = htons(9),
					.sin6_scope_id = entry->ndev_ifindex };
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	char netdev[IF_NAMESIZE] = "NETDEV";
	g_autofree char *setting = NULL, *word = NULL;
	bool routed;

	if (fd < 0)
		return 0;
	memcpy(&address.sin6_addr, &entry->gid, sizeof(address.sin6_addr));
	routed = !connect(fd, (struct sockaddr *)&address, sizeof(address)) || errno != ENETUNREACH;
	close(fd);
	if (!routed)
		return 0;
	if_indextoname(entry->ndev_ifindex, netdev);
	/* With slashes between its parts, the name of a VLAN's netdev may hold a dot. */
	setting = g_strdup_printf("net/ipv6/conf/%s/disable_ipv6=1", netdev);
	word = text__shell_word(setting);
	return fail(
		-EEXIST,
		"%s has a route for that GID (on a test host, 'sysctl %s' removes its IPv6 routes)",
		netdev, word);
}

static int check_need(struct local_devices *local, const struct operand *need)
{
	const char *name = need->field->name;
	struct ibv_gid_entry entry;
	int err;

	if (!strcmp(name, "transport"))
		return check_transport(local, need);
	if (!strcmp(name, "device_cap_flags"))
		return check_device_flags(local, need);
	if (!strcmp(name, "capabilities"))
		return refuse_missing_bits(need, identity__capabilities(), "this process");
	if (need->kind != OPERAND_GID)
		return fail(-EINVAL, "a need names a kind of GID, such as gid(ipv4)");
	err = local_devices__find_gid(local, 1, need->gid, &entry);
	return err || strcmp(name, "no_route") ? err : check_no_route(&entry);
}

int local_devices__check_needs(struct local_devices *local, const struct step *step)
{
	for_each_operand(need, step->args) {
		int err = check_need(local, need);
		g_autofree char *text = step__get(step, need->field->name);

		if (err)
			return fail_context(err, "needs %s=%s", need->field->name, text);
	}
	return 0;
}
