/*
 * Runs a workload as another user, since root's rights and limits would hide that user's failure.
 */
#pragma once

#include <sys/types.h>

struct child_user {
	uid_t uid;
	pid_t session; /* the ancestor that ran sudo as this user, or 0 */
};

/* Finds a user by name or number. */
int child_user__find(struct child_user *user, const char *name);

/*
 * Gives this process the user's identity and groups, and the limits of the user's session. Without
 * a session it changes nothing, and sets *@wrapped to a new command line by which runuser(1) takes
 * the limits from PAM.
 */
int child_user__become(const struct child_user *user, char **argv, char ***wrapped);
