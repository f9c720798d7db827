/* Reads links, addresses, routes and neighbours through rtnetlink, up to a bound on each. */
#include <arpa/inet.h>
#include <linux/if.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>
#include <sys/stat.h>

#include "recording/host/host_parts.h"
#include "util/json.h"

#define MAX_NETDEVS 512
#define MAX_ADDRESSES 2048
#define MAX_ROUTES_PER_FAMILY 512
#define MAX_NEIGHBOURS 512
#define MAX_MESSAGES 32768

struct survey {
	json_t *facts;
	GHashTable *netdevs; /* by ifindex, borrowed */
	json_t *list; /* that the running dump adds to */
	size_t room;
	size_t messages;
	bool truncated;
	void (*read)(struct survey *survey, const struct nlmsghdr *message);
};

static json_t *netdev_at(const struct survey *survey, int64_t ifindex)
{
	return g_hash_table_lookup(survey->netdevs, GINT_TO_POINTER(ifindex));
}

static json_t *netdev_name(const struct survey *survey, int64_t ifindex)
{
	return json_incref(json__at(netdev_at(survey, ifindex), "name"));
}

static bool take_room(struct survey *survey)
{
	if (!survey->room) {
		survey->truncated = true;
		return false;
	}
	survey->room--;
	return true;
}

static json_t *append_object(json_t *list)
{
	json_t *object = json_object();

	json_array_append_new(list, object);
	return object;
}

/* With a negative @prefix, the bare address. A missing one is the family's zero address. */
static json_t *address_json(int family, const struct nlattr *attribute, int prefix)
{
	char text[INET6_ADDRSTRLEN];

	if (!inet_ntop(family, attribute ? mnl_attr_get_payload(attribute) : &in6addr_any, text,
		       sizeof(text)))
		return NULL;
	return prefix < 0 ? json_string(text) : json__format("%s/%d", text, prefix);
}

static json_t *link_address_json(const struct nlattr *attribute)
{
	const uint8_t *bytes = mnl_attr_get_payload(attribute);
	g_autoptr(GString) text = g_string_new(NULL);

	for (size_t i = 0; i < mnl_attr_get_payload_len(attribute); i++)
		g_string_append_printf(text, i ? ":%02x" : "%02x", bytes[i]);
	return json_string(text->str);
}

static bool ipv6_is_disabled(const struct attributes *link)
{
	struct attributes families, ipv6;
	const struct nlattr *settings;

	attributes__of_nest(&families, link->of[IFLA_AF_SPEC]);
	attributes__of_nest(&ipv6, families.of[AF_INET6]);
	settings = ipv6.of[IFLA_INET6_CONF];
	return !settings || mnl_attr_get_payload_len(settings) <= DEVCONF_DISABLE_IPV6 * 4 ||
	       ((const int32_t *)mnl_attr_get_payload(settings))[DEVCONF_DISABLE_IPV6];
}

static void add_bond(json_t *netdev, const struct nlattr *data)
{
	static const char *const modes[] = { "balance-rr", "active-backup", "balance-xor",
					     "broadcast",  "802.3ad",	    "balance-tlb",
					     "balance-alb" };
	struct attributes bond;
	uint64_t mode;

	attributes__of_nest(&bond, data);
	mode = (uint64_t)attributes__number(&bond, IFLA_BOND_MODE, -1);
	json__put(netdev, "bond.mode",
		  json_string(mode < G_N_ELEMENTS(modes) ? modes[mode] : NULL));
	json__put(netdev, "bond.active_slave",
		  json_integer(attributes__number(&bond, IFLA_BOND_ACTIVE_SLAVE, 0)));
	json__put(netdev, "bond.slaves", json_array());
}

/* Other links are given by ifindex here, until name_links() knows them all. */
static void read_link(struct survey *survey, const struct nlmsghdr *message)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	struct attributes link, info;
	const char *kind;
	json_t *netdev;

	if (!take_room(survey))
		return;
	attributes__of_message(&link, message, sizeof(*header));
	attributes__of_nest(&info, link.of[IFLA_LINKINFO]);
	kind = attributes__text(&info, IFLA_INFO_KIND);

	netdev = append_object(survey->list);
	g_hash_table_insert(survey->netdevs, GINT_TO_POINTER(header->ifi_index), netdev);
	json__put(netdev, "name", json__string(attributes__text(&link, IFLA_IFNAME)));
	json__put(netdev, "ifindex", json_integer(header->ifi_index));
	json__put(netdev, "kind", json__string(kind));
	if (link.of[IFLA_ADDRESS])
		json__put(netdev, "lladdr", link_address_json(link.of[IFLA_ADDRESS]));
	json__put(netdev, "up", json_boolean(header->ifi_flags & IFF_UP));
	json__put(netdev, "carrier", json_boolean(header->ifi_flags & IFF_LOWER_UP));
	json__put(netdev, "carrier_changes",
		  json_integer(attributes__number(&link, IFLA_CARRIER_CHANGES, 0)));
	json__put(netdev, "mtu", json_integer(attributes__number(&link, IFLA_MTU, 0)));
	json__put(netdev, "master", json_integer(attributes__number(&link, IFLA_MASTER, 0)));
	json__put(netdev, "ipv6_disabled", json_boolean(ipv6_is_disabled(&link)));
	json__put(netdev, "addresses", json_array());
	if (!g_strcmp0(kind, "bond"))
		add_bond(netdev, info.of[IFLA_INFO_DATA]);
}

/* Replaces the ifindex under @key by its link's name, and returns that link. */
static json_t *name_link(const struct survey *survey, json_t *object, const char *key)
{
	int64_t ifindex = json__number(object, key, 0);

	json_object_del(object, key);
	json__put(object, key, netdev_name(survey, ifindex));
	return netdev_at(survey, ifindex);
}

static void name_links(const struct survey *survey)
{
	for_each_json(netdev, survey->list) {
		json_t *master = name_link(survey, netdev, "master");

		json_array_append(json__at(master, "bond.slaves"), json__at(netdev, "name"));
		name_link(survey, json__at(netdev, "bond"), "active_slave");
	}
}

static void read_address(struct survey *survey, const struct nlmsghdr *message)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	json_t *netdev = netdev_at(survey, header->ifa_index);
	struct attributes address;

	if (!netdev || !take_room(survey))
		return;
	attributes__of_message(&address, message, sizeof(*header));
	json_array_append_new(
		json__at(netdev, "addresses"),
		address_json(header->ifa_family,
			     address.of[address.of[IFA_LOCAL] ? IFA_LOCAL : IFA_ADDRESS],
			     header->ifa_prefixlen));
}

static int64_t route_ifindex(const struct attributes *route)
{
	const struct nlattr *hops = route->of[RTA_MULTIPATH];

	if (hops && mnl_attr_get_payload_len(hops) >= sizeof(struct rtnexthop))
		return ((const struct rtnexthop *)mnl_attr_get_payload(hops))->rtnh_ifindex;
	return attributes__number(route, RTA_OIF, 0);
}

/* Local, broadcast and multicast routes follow from the addresses, and are left out. */
static void read_route(struct survey *survey, const struct nlmsghdr *message)
{
	static const char *const types[] = { [RTN_UNICAST] = "unicast",
					     [RTN_BLACKHOLE] = "blackhole",
					     [RTN_UNREACHABLE] = "unreachable",
					     [RTN_PROHIBIT] = "prohibit" };
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	int family = header->rtm_family;
	struct attributes route;
	json_t *json;

	if ((family != AF_INET && family != AF_INET6) || header->rtm_flags & RTM_F_CLONED ||
	    header->rtm_type >= G_N_ELEMENTS(types) || !types[header->rtm_type] ||
	    !take_room(survey))
		return;
	attributes__of_message(&route, message, sizeof(*header));
	json = append_object(survey->list);
	json__put(json, "family", json_integer(family == AF_INET ? 4 : 6));
	json__put(json, "dst", address_json(family, route.of[RTA_DST], header->rtm_dst_len));
	if (route.of[RTA_GATEWAY])
		json__put(json, "gateway", address_json(family, route.of[RTA_GATEWAY], -1));
	json__put(json, "dev", netdev_name(survey, route_ifindex(&route)));
	json__put(json, "table",
		  json_integer(attributes__number(&route, RTA_TABLE, header->rtm_table)));
	json__put(json, "type", json_string(types[header->rtm_type]));
}

static void read_neighbour(struct survey *survey, const struct nlmsghdr *message)
{
	static const char *const states[] = { "INCOMPLETE", "REACHABLE", "STALE", "DELAY",
					      "PROBE",	    "FAILED",	 "NOARP", "PERMANENT" };
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	int bit = g_bit_nth_lsf(header->ndm_state & 0xff, -1);
	bool silent = header->ndm_state & (NUD_INCOMPLETE | NUD_FAILED);
	struct attributes neighbour;
	json_t *json;

	if ((header->ndm_family != AF_INET && header->ndm_family != AF_INET6) ||
	    header->ndm_state & NUD_NOARP)
		return;
	/* The ones that never answered explain failures, so they get room of their own. */
	if (!take_room(survey) && !(silent && json_array_size(survey->list) < 2 * MAX_NEIGHBOURS))
		return;
	attributes__of_message(&neighbour, message, sizeof(*header));
	json = append_object(survey->list);
	json__put(json, "address", address_json(header->ndm_family, neighbour.of[NDA_DST], -1));
	json__put(json, "dev", netdev_name(survey, header->ndm_ifindex));
	json__put(json, "state", json_string(bit < 0 ? "NONE" : states[bit]));
	if (neighbour.of[NDA_LLADDR])
		json__put(json, "lladdr", link_address_json(neighbour.of[NDA_LLADDR]));
}

static int on_message(const struct nlmsghdr *message, void *context)
{
	struct survey *survey = context;

	survey->read(survey, message);
	if (++survey->messages < MAX_MESSAGES)
		return MNL_CB_OK;
	survey->truncated = true;
	return MNL_CB_STOP;
}

struct table {
	const char *key;
	uint16_t request;
	uint8_t family;
	size_t header_size;
	size_t room;
	void (*read)(struct survey *survey, const struct nlmsghdr *message);
};

static void read_table(struct survey *survey, const struct table *table)
{
	/* Every rtnetlink header starts with the family, and this is the longest. */
	struct ifinfomsg header = { .ifi_family = table->family };

	if (!json__at(survey->facts, table->key))
		json__put(survey->facts, table->key, json_array());
	survey->list = json__at(survey->facts, table->key);
	survey->room = table->room;
	survey->read = table->read;
	survey->messages = 0;
	survey->truncated = false;
	if (!netlink__request(NETLINK_ROUTE, table->request, NLM_F_DUMP, &header,
			      table->header_size, on_message, survey) ||
	    survey->truncated)
		json__append(survey->facts, "truncated", json_string(table->key));
	if (table->request == RTM_GETLINK)
		name_links(survey);
}

void host__add_network(json_t *facts)
{
	static const struct table tables[] = {
		{ "netdevs", RTM_GETLINK, AF_UNSPEC, sizeof(struct ifinfomsg), MAX_NETDEVS,
		  read_link },
		{ "netdevs", RTM_GETADDR, AF_UNSPEC, sizeof(struct ifaddrmsg), MAX_ADDRESSES,
		  read_address },
		{ "routes", RTM_GETROUTE, AF_INET, sizeof(struct rtmsg), MAX_ROUTES_PER_FAMILY,
		  read_route },
		{ "routes", RTM_GETROUTE, AF_INET6, sizeof(struct rtmsg), MAX_ROUTES_PER_FAMILY,
		  read_route },
		{ "neighbours", RTM_GETNEIGH, AF_UNSPEC, sizeof(struct ndmsg), MAX_NEIGHBOURS,
		  read_neighbour },
	};
	g_autoptr(GHashTable) netdevs = g_hash_table_new(NULL, NULL);
	struct survey survey = { .facts = facts, .netdevs = netdevs };
	struct stat namespace;

	if (!stat("/proc/thread-self/ns/net", &namespace))
		json__put(facts, "net_namespace", json_integer((json_int_t) namespace.st_ino));
	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
		/* Asked for a family that it lacks, the kernel answers with all the others. */
		if (tables[i].family != AF_INET6 ||
		    g_file_test("/proc/net/if_inet6", G_FILE_TEST_EXISTS))
			read_table(&survey, &tables[i]);
	}
}
