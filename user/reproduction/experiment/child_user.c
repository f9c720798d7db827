/*
 * Runs a workload as another user, since root's rights and limits would hide that user's failure.
 */
#include "reproduction/experiment/child_user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "util/error.h"
#include "util/process.h"
#include "util/text.h"

#define MAX_ANCESTORS 16

static bool read_status(pid_t pid, pid_t *parent, bool *is_user, uid_t uid)
{
	g_autofree char *path = process__path(pid, "status");
	g_autofree char *status = NULL;
	const char *parent_line, *uid_line;
	char *end;

	if (!path || !g_file_get_contents(path, &status, NULL, NULL))
		return false;
	parent_line = strstr(status, "\nPPid:");
	uid_line = strstr(status, "\nUid:");
	if (!parent_line || !uid_line)
		return false;
	*parent = (pid_t)strtol(parent_line + strlen("\nPPid:"), NULL, 10);
	/* sudo itself has the user's real uid, but no longer the user's limits. */
	*is_user = strtoul(uid_line + strlen("\nUid:"), &end, 10) == uid &&
		   strtoul(end, NULL, 10) == uid;
	return true;
}

static pid_t find_session(uid_t uid)
{
	pid_t pid = getpid();
	pid_t parent;
	bool is_user;

	for (int i = 0; i < MAX_ANCESTORS && read_status(pid, &parent, &is_user, uid); i++) {
		if (is_user)
			return pid;
		pid = parent;
	}
	return 0;
}

int child_user__find(struct child_user *user, const char *name)
{
	const struct passwd *entry = getpwnam(name);
	uint64_t number;

	if (!entry && text__parse_number(name, &number) && number < UINT32_MAX)
		entry = getpwuid(number);
	if (!entry)
		return fail(-ENOENT, "there is no user '%s' on this host", name);
	user->uid = entry->pw_uid;
	user->session = find_session(user->uid);
	return 0;
}

static char **through_runuser(const char *name, char **argv)
{
	/* Debian has it in a directory that a user's PATH lacks. */
	const char *runuser = access("/sbin/runuser", X_OK) ? "runuser" : "/sbin/runuser";
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

	g_strv_builder_add_many(builder, runuser, "-u", name, "--", NULL);
	g_strv_builder_addv(builder, (const char **)argv);
	return g_strv_builder_end(builder);
}

int child_user__become(const struct child_user *user, char **argv, char ***wrapped)
{
	const struct passwd *entry = getpwuid(user->uid);
	struct rlimit limit;

	if (!entry)
		return fail(-ENOENT, "there is no user %u on this host", user->uid);
	if (!user->session) {
		*wrapped = through_runuser(entry->pw_name, argv);
		return 0;
	}
	for (int resource = 0; resource < RLIMIT_NLIMITS; resource++)
		if (prlimit(user->session, resource, NULL, &limit) || setrlimit(resource, &limit))
			return fail_errno(-errno, "cannot take the limits of %s", entry->pw_name);
	setenv("HOME", entry->pw_dir, 1);
	setenv("USER", entry->pw_name, 1);
	setenv("LOGNAME", entry->pw_name, 1);
	if (initgroups(entry->pw_name, entry->pw_gid) || setgid(entry->pw_gid) || setuid(user->uid))
		return fail_errno(-errno, "cannot become %s", entry->pw_name);
	return 0;
}
