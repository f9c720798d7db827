/* Creates output files so that root cannot be led into writing somewhere else. */
#include "util/output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/error.h"
#include "util/text.h"

/* A name in a directory that is held open, so that the path cannot change under us. */
struct destination {
	const char *path;
	int directory;
	char *name;
	bool exists;
	struct stat status;
};

static void destination__clear(struct destination *to)
{
	if (to->directory >= 0)
		close(to->directory);
	g_free(to->name);
}

#define DESTINATION(variable)                                                                     \
	__attribute__((cleanup(destination__clear))) struct destination variable = { .directory = \
											     -1 }

static bool sudo_id(const char *variable, uint32_t *id)
{
	const char *text = g_getenv(variable);
	uint64_t number;

	if (geteuid() || !text || !text__parse_number(text, &number) || number >= UINT32_MAX)
		return false;
	*id = (uint32_t)number;
	return true;
}

static bool is_trusted(uid_t owner)
{
	uint32_t user;

	return !owner || owner == geteuid() || (sudo_id("SUDO_UID", &user) && owner == user);
}

static void give_to_sudo_user(int fd, const char *path)
{
	uint32_t user, group = (uint32_t)-1;

	sudo_id("SUDO_GID", &group);
	if (sudo_id("SUDO_UID", &user) && fchown(fd, user, group))
		notice("cannot give %s to user %u: %s", path, user, strerror(errno));
}

static int enter(struct destination *to, const char *name)
{
	int next = openat(to->directory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat status;

	if (next < 0 && errno == ENOTDIR &&
	    !fstatat(to->directory, name, &status, AT_SYMLINK_NOFOLLOW)) {
		if (S_ISLNK(status.st_mode) && !is_trusted(status.st_uid))
			return fail(
				-ELOOP,
				"will not write %s: '%s' is another user's symbolic link (name the real directory)",
				to->path, name);
		if (S_ISLNK(status.st_mode))
			next = openat(to->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	}
	if (next < 0)
		return fail_errno(-errno, "cannot write %s", to->path);
	if (to->directory >= 0)
		close(to->directory);
	to->directory = next;
	return 0;
}

static int destination__find(struct destination *to, const char *path)
{
	g_auto(GStrv) names = g_strsplit(path, "/", -1);
	size_t count = g_strv_length(names);
	int err;

	to->path = path;
	if (!count)
		return fail(-EINVAL, "the output file's name is empty");
	to->directory = AT_FDCWD;
	err = enter(to, path[0] == '/' ? "/" : ".");
	for (size_t i = 0; !err && i + 1 < count; i++)
		if (*names[i])
			err = enter(to, names[i]);
	if (err)
		return err;

	to->name = g_strdup(*names[count - 1] ? names[count - 1] : ".");
	to->exists = !fstatat(to->directory, to->name, &to->status, AT_SYMLINK_NOFOLLOW);
	return 0;
}

/* The descriptor that a name such as /dev/stdout stands for, or -1. */
static int named_descriptor(const char *path)
{
	static const char *const prefixes[] = { "/dev/fd/", "/proc/self/fd/" };
	uint64_t fd;

	if (!strcmp(path, "/dev/stdout"))
		return STDOUT_FILENO;
	if (!strcmp(path, "/dev/stderr"))
		return STDERR_FILENO;
	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(path, prefixes[i]) &&
		    text__parse_number(path + strlen(prefixes[i]), &fd) && fd <= INT_MAX)
			return (int)fd;
	return -1;
}

static bool is_special(const struct destination *to)
{
	return named_descriptor(to->path) >= 0 || (to->exists && !S_ISREG(to->status.st_mode));
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static int open_existing(const struct destination *to, int flags)
{
	int fd = openat(to->directory, to->name, flags | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0)
		return fail_errno(-errno, "cannot write %s", to->path);
	if (to->exists && !fstat(fd, &status) && same_inode(&status, &to->status))
		return fd;
	close(fd);
	return fail(-ESTALE, "will not write %s: it was replaced while being opened", to->path);
}

static int open_special(const struct destination *to)
{
	int fd = named_descriptor(to->path);
	mode_t mode = to->status.st_mode;

	if (fd >= 0) {
		fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		return fd < 0 ? fail_errno(-errno, "cannot write %s", to->path) : fd;
	}
	if (S_ISDIR(mode))
		return fail_errno(-EISDIR, "cannot write %s", to->path);
	if (S_ISLNK(mode))
		return fail(
			-ELOOP,
			"will not write %s: it is a symbolic link (remove it, or name another file)",
			to->path);
	if (!(S_ISCHR(mode) || S_ISFIFO(mode)) || !is_trusted(to->status.st_uid))
		return fail(
			-EINVAL,
			"will not write %s: it is neither a regular file nor your own pipe or terminal",
			to->path);
	return open_existing(to, O_WRONLY);
}

static int create_new(const struct destination *to, const char *name, mode_t mode)
{
	int fd = openat(to->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return fail_errno(-errno, "cannot create %s", to->path);
	give_to_sudo_user(fd, to->path);
	return fd;
}

/* An empty file, such as mktemp makes, is not worth the place of an older one. */
static int move_aside(const struct destination *to)
{
	g_autofree char *old = g_strconcat(to->name, ".old", NULL);

	if (!to->status.st_size && unlinkat(to->directory, to->name, 0))
		return fail_errno(-errno, "cannot replace %s", to->path);
	if (to->status.st_size && renameat(to->directory, to->name, to->directory, old))
		return fail_errno(-errno, "cannot keep %s as %s.old", to->path, to->path);
	return 0;
}

int output__create_private(const char *path)
{
	DESTINATION(to);
	int err = destination__find(&to, path);

	if (err)
		return err;
	if (is_special(&to))
		return open_special(&to);
	err = to.exists ? move_aside(&to) : 0;
	return err ? err : create_new(&to, to.name, 0600);
}

/*
 * The lock is on a file of its own, since the output is renamed and replaced while it is claimed.
 * A POSIX lock works over NFS, is not inherited by children, and goes when its process does.
 */
struct output_claim {
	struct destination lock;
	int fd;
};

/* -EAGAIN if another process holds the lock, and -ESTALE if its holder has just removed it. */
static int take_lock(struct output_claim *claim)
{
	const struct destination *to = &claim->lock;
	struct flock whole = { .l_type = F_WRLCK };
	struct stat opened, named;
	int err = 0;

	claim->fd = openat(to->directory, to->name,
			   O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
	if (claim->fd < 0)
		return -errno;
	if (fcntl(claim->fd, F_SETLK, &whole))
		err = errno == EACCES ? -EAGAIN : -errno;
	else if (fstat(claim->fd, &opened) ||
		 fstatat(to->directory, to->name, &named, AT_SYMLINK_NOFOLLOW) ||
		 !same_inode(&opened, &named))
		err = -ESTALE;
	/* Some cluster file systems are mounted without locks. */
	if (!err || err == -ENOLCK || err == -ENOSYS || err == -EOPNOTSUPP)
		return 0;
	close(claim->fd);
	claim->fd = -1;
	return err;
}

int output__claim(struct output_claim **result, const char *path)
{
	struct output_claim *claim = *result = g_new(struct output_claim, 1);
	g_autofree char *name = NULL;
	int err;

	*claim = (struct output_claim){ .lock.directory = -1, .fd = -1 };
	err = destination__find(&claim->lock, path);
	if (err || is_special(&claim->lock))
		return err;
	name = claim->lock.name;
	claim->lock.name = g_strdup_printf(".%.240s.lock", name);
	err = take_lock(claim);
	if (err == -EAGAIN || err == -ESTALE)
		return fail(
			-EBUSY,
			"will not write %s: another verbtrace is writing it (give each its own, as with -o 'job.%%h.%%p.data')",
			path);
	return err ? fail_errno(err, "cannot create %s, the lock of %s", claim->lock.name, path) :
		     0;
}

void output__release(struct output_claim **claim)
{
	if (!*claim)
		return;
	if ((*claim)->fd >= 0) {
		unlinkat((*claim)->lock.directory, (*claim)->lock.name, 0);
		close((*claim)->fd);
	}
	destination__clear(&(*claim)->lock);
	g_clear_pointer(claim, g_free);
}

int output__reopen(const char *path)
{
	DESTINATION(to);
	int err = destination__find(&to, path);

	if (err)
		return err;
	if (is_special(&to) || (to.exists && to.status.st_nlink != 1))
		return fail(-EINVAL, "will not add to %s: it is a link, or no regular file", path);
	return open_existing(&to, O_RDWR | O_APPEND);
}

static int write_and_close(int fd, const char *path, const void *data, size_t size)
{
	int err;

	if (fd < 0)
		return fd;
	err = output__write(fd, data, size);
	if (close(fd) && !err)
		err = -errno;
	return err ? fail_errno(err, "cannot write %s", path) : 0;
}

static int replace(const char *path, const void *data, size_t size, const char *input, bool public)
{
	g_autofree char *temporary = g_strdup_printf(".verbtrace-%08x", g_random_int());
	DESTINATION(to);
	int fd, err = destination__find(&to, path);

	if (err)
		return err;
	if (is_special(&to))
		return write_and_close(open_special(&to), path, data, size);
	if (input && output__same_file(path, input))
		return fail(-EINVAL, "will not write %s: it is the input (name another file)",
			    path);

	fd = create_new(&to, temporary, to.exists ? to.status.st_mode & 0664 : 0666);
	if (fd >= 0 && public)
		fchmod(fd, 0644);
	err = write_and_close(fd, path, data, size);
	if (!err && renameat(to.directory, temporary, to.directory, to.name))
		err = fail_errno(-errno, "cannot replace %s", path);
	if (err)
		unlinkat(to.directory, temporary, 0);
	return err;
}

int output__save(const char *path, const void *data, size_t size, const char *input)
{
	return replace(path, data, size, input, false);
}

int output__publish(const char *path, const void *data, size_t size)
{
	return replace(path, data, size, NULL, true);
}

int output__rename(const char *from, const char *path)
{
	DESTINATION(source);
	DESTINATION(to);
	int err = destination__find(&source, from);

	if (!err)
		err = destination__find(&to, path);
	if (!err && renameat(source.directory, source.name, to.directory, to.name))
		err = fail_errno(-errno, "cannot replace %s", path);
	return err;
}

void output__remove(const char *path)
{
	DESTINATION(to);

	if (!destination__find(&to, path))
		unlinkat(to.directory, to.name, 0);
}

int output__write(int fd, const void *data, size_t size)
{
	sigset_t fatal, before;
	int err = 0;

	sigemptyset(&fatal);
	sigaddset(&fatal, SIGPIPE);
	sigaddset(&fatal, SIGXFSZ);
	pthread_sigmask(SIG_BLOCK, &fatal, &before);
	for (size_t done = 0; !err && done < size;) {
		ssize_t written = write(fd, (const char *)data + done, size - done);

		if (written > 0)
			done += (size_t)written;
		else if (!written || errno != EINTR)
			err = written ? -errno : -ENOSPC;
	}
	if (err)
		sigtimedwait(&fatal, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err;
}

bool output__is_stream(const char *path)
{
	struct stat status;

	return named_descriptor(path) >= 0 ||
	       (!stat(path, &status) && (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode)));
}

bool output__same_file(const char *a, const char *b)
{
	struct stat first, second;

	return !stat(a, &first) && !stat(b, &second) && same_inode(&first, &second);
}
