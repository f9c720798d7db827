/* The table of directives. */
#include "reproduction/scenario/directive.h"

#include <linux/capability.h>

#include "verbs/table.h"

#define SET(set, prefix, ...) \
	const struct constant_set set = { prefix, (const struct constant[]){ __VA_ARGS__, { 0 } } }
#define CAPABILITY(capability) .name = #capability, .value = 1LL << (capability)

SET(memory_protections, "", { "rw-", PROTECTION_READ_WRITE }, { "r--", PROTECTION_READ },
    { "-w-", PROTECTION_WRITE }, { "---", PROTECTION_NONE });

/* Those that the RDMA subsystem asks for. */
SET(rdma_capabilities, "CAP_", { CAPABILITY(CAP_NET_BIND_SERVICE) }, { CAPABILITY(CAP_NET_ADMIN) },
    { CAPABILITY(CAP_NET_RAW) }, { CAPABILITY(CAP_IPC_LOCK) }, { CAPABILITY(CAP_SYS_RAWIO) },
    { CAPABILITY(CAP_SYS_ADMIN) });

static SET(backings, "", { "anonymous", BACKING_ANONYMOUS }, { "file", BACKING_FILE },
	   { "hugetlb", BACKING_HUGETLB }, { "unmapped", BACKING_UNMAPPED });
static SET(limits, "", { "unlimited", -1 });
static SET(transports, "", { "InfiniBand", TRANSPORT_INFINIBAND }, { "RoCE", TRANSPORT_ROCE },
	   { "iWARP", TRANSPORT_IWARP });

#define X(id, module, ...) { module, id },
static SET(drivers, "", DRIVER_MODULES(X){ "unknown", RDMA_DRIVER_UNKNOWN });
#undef X

const struct verb directives[] = {
	{ "device", .args = FIELDS({ ENUM("driver", drivers) }, { ENUM("transport", transports) },
				   { NUMBER("context") }) },
	{ "needs", .args = FIELDS({ ENUM("transport", transports) },
				  { MASK("device_cap_flags", device_cap_flags) },
				  { MASK("capabilities", rdma_capabilities) }, { GID("gid") },
				  { GID("no_route") }) },
	{ "memory",
	  .args = FIELDS({ NUMBER("size") }, { ENUM("prot", memory_protections) },
			 { ENUM("backing", backings) }, { NUMBER("shared") }, { NUMBER("from") }) },
	{ "memlock", .args = FIELDS({ ENUM("bytes", limits) }) },
	{ "user", .args = FIELDS({ NUMBER("uid") }) },
	{ "capabilities", .args = FIELDS({ MASK("set", rdma_capabilities) }) },
	{ "fault" },
	{ "unreplayable" },
	{ 0 },
};

const struct verb *directive__named(const char *name)
{
	for (const struct verb *directive = directives; directive->name; directive++)
		if (!g_ascii_strcasecmp(directive->name, name))
			return directive;
	return NULL;
}

bool directive__is_positional(const struct verb *directive)
{
	return g_strv_contains((const char *[]){ "memlock", "user", "capabilities", NULL },
			       directive->name);
}
