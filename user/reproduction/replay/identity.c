/* Changes the effective credentials only, so that the first ones can be taken back. */
#include "reproduction/replay/identity.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/error.h"

struct capability_sets {
	struct __user_cap_header_struct header;
	struct __user_cap_data_struct words[_LINUX_CAPABILITY_U32S_3];
};

static uid_t first_user;
static uint64_t first_capabilities;

static struct capability_sets current_sets(void)
{
	struct capability_sets sets = { .header.version = _LINUX_CAPABILITY_VERSION_3 };

	syscall(SYS_capget, &sets.header, sets.words);
	return sets;
}

uint64_t identity__capabilities(void)
{
	struct capability_sets sets = current_sets();

	return (uint64_t)sets.words[1].effective << 32 | sets.words[0].effective;
}

void identity__remember(void)
{
	struct rlimit limit;

	first_user = geteuid();
	first_capabilities = identity__capabilities();
	/* No limit binds a holder of CAP_IPC_LOCK, so lifting the ceiling gives it nothing new. */
	if ((first_capabilities & 1 << CAP_IPC_LOCK) && !getrlimit(RLIMIT_MEMLOCK, &limit))
		setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ limit.rlim_cur, RLIM_INFINITY });
}

int identity__set_capabilities(uint64_t capabilities)
{
	struct capability_sets sets = current_sets();
	uint64_t wanted = capabilities & first_capabilities;

	if (wanted == identity__capabilities())
		return 0;
	sets.words[0].effective = wanted;
	sets.words[1].effective = wanted >> 32;
	if (syscall(SYS_capset, &sets.header, sets.words))
		return fail_errno(-errno, "cannot set the capabilities");
	return 0;
}

int identity__set_user(uint64_t uid)
{
	if (uid >= (uid_t)-1)
		return fail(-EINVAL, "there is no user %" G_GUINT64_FORMAT, uid);
	if (!first_user && uid != geteuid() &&
	    (seteuid(0) || identity__set_capabilities(UINT64_MAX) || seteuid(uid)))
		return fail_errno(-errno, "cannot become user %" G_GUINT64_FORMAT, uid);
	return identity__set_capabilities(uid ? 0 : UINT64_MAX);
}

bool identity__set_memlock(uint64_t bytes)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		return false;
	limit.rlim_cur = MIN(bytes, limit.rlim_max);
	return !setrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur == bytes;
}

uint64_t identity__lockable(void)
{
	struct rlimit limit;

	if ((identity__capabilities() & 1 << CAP_IPC_LOCK) || getrlimit(RLIMIT_MEMLOCK, &limit))
		return UINT64_MAX;
	return limit.rlim_cur;
}
