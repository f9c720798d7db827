/* The table of directives. */
#include "reproduction/scenario/directive.h"

#include <linux/capability.h>
#include <string.h>

#define SET(prefix, ...)                          \
	{                                         \
		prefix, (const struct constant[]) \
		{                                 \
			__VA_ARGS__,              \
			{                         \
				NULL, 0           \
			}                         \
		}                                 \
	}
#define CAPABILITY(name)             \
	{                            \
#name, 1LL << (name) \
	}

const struct constant_set memory_protections =
	SET("", { "rw-", PROTECTION_READ_WRITE }, { "r--", PROTECTION_READ },
	    { "-w-", PROTECTION_WRITE }, { "---", PROTECTION_NONE });

/* Those that the RDMA subsystem asks for. */
const struct constant_set rdma_capabilities =
	SET("CAP_", CAPABILITY(CAP_NET_BIND_SERVICE), CAPABILITY(CAP_NET_ADMIN),
	    CAPABILITY(CAP_NET_RAW), CAPABILITY(CAP_IPC_LOCK), CAPABILITY(CAP_SYS_RAWIO),
	    CAPABILITY(CAP_SYS_ADMIN));

static const struct constant_set backings =
	SET("", { "anonymous", BACKING_ANONYMOUS }, { "file", BACKING_FILE },
	    { "hugetlb", BACKING_HUGETLB }, { "unmapped", BACKING_UNMAPPED });
static const struct constant_set limits = SET("", { "unlimited", -1 });
static const struct constant_set transports =
	SET("", { "InfiniBand", TRANSPORT_INFINIBAND }, { "RoCE", TRANSPORT_ROCE },
	    { "iWARP", TRANSPORT_IWARP });

static const struct field device_args[] = { { .name = "context" }, { 0 } };

static const struct field needs_args[] = {
	{ .name = "transport", .type = FIELD_ENUM, .constants = &transports },
	{ .name = "device_cap_flags", .type = FIELD_MASK, .constants = &device_cap_flags },
	{ .name = "capabilities", .type = FIELD_MASK, .constants = &rdma_capabilities },
	{ .name = "gid", .type = FIELD_GID },
	{ .name = "no_route", .type = FIELD_GID },
	{ 0 },
};

static const struct field memory_args[] = {
	{ .name = "size" },
	{ .name = "prot", .type = FIELD_ENUM, .constants = &memory_protections },
	{ .name = "backing", .type = FIELD_ENUM, .constants = &backings },
	{ .name = "shared" },
	{ .name = "from" },
	{ 0 },
};

static const struct field memlock_args[] = {
	{ .name = "bytes", .type = FIELD_ENUM, .constants = &limits },
	{ 0 },
};

static const struct field user_args[] = { { .name = "uid" }, { 0 } };

static const struct field capabilities_args[] = {
	{ .name = "set", .type = FIELD_MASK, .constants = &rdma_capabilities },
	{ 0 },
};

static const struct verb directives[] = {
	{ .name = "device", .args = device_args },
	{ .name = "needs", .args = needs_args },
	{ .name = "memory", .args = memory_args },
	{ .name = "memlock", .args = memlock_args },
	{ .name = "user", .args = user_args },
	{ .name = "capabilities", .args = capabilities_args },
	{ .name = "fault" },
	{ .name = "unreplayable" },
	{ 0 },
};

const struct verb *directive__next(const struct verb *directive)
{
	directive = directive ? directive + 1 : directives;
	return directive->name ? directive : NULL;
}

const struct verb *directive__named(const char *name)
{
	for (const struct verb *directive = directives; directive->name; directive++)
		if (!g_ascii_strcasecmp(directive->name, name))
			return directive;
	return NULL;
}

bool directive__is_positional(const struct verb *directive)
{
	return directive->args == memlock_args || directive->args == user_args ||
	       directive->args == capabilities_args;
}
