/* What glibc 2.28 lacks, of all that the programs and the libraries linked into them call. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* On a 64-bit machine, glibc's struct stat is the kernel's. */
int fstatat(int directory, const char *path, struct stat *status, int flags)
{
	return syscall(SYS_newfstatat, directory, path, status, flags);
}

int stat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, path, status, 0);
}

int lstat(const char *path, struct stat *status)
{
	return fstatat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW);
}

int fstat(int fd, struct stat *status)
{
	return syscall(SYS_fstat, fd, status);
}

#define ALSO_64(name) __typeof__(name##64) name##64 __attribute__((alias(#name)))
ALSO_64(fstatat);
ALSO_64(stat);
ALSO_64(lstat);
ALSO_64(fstat);

pid_t gettid(void)
{
	return syscall(SYS_gettid);
}

/* A kernel of that age may lack the system call too. */
int close_range(unsigned first, unsigned last, int flags)
{
	int result = syscall(SYS_close_range, first, last, flags);

	if (!result || errno != ENOSYS || flags)
		return result;
	for (long fd = first, limit = sysconf(_SC_OPEN_MAX); fd <= last && fd < limit; fd++)
		close(fd);
	return 0;
}

/* Only the bytes in use, and each count wraps at 4 GiB. */
struct mallinfo2 mallinfo2(void)
{
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
	struct mallinfo heap = mallinfo();

	return (struct mallinfo2){ .uordblks = (unsigned)heap.uordblks,
				   .hblkhd = (unsigned)heap.hblkhd };
}

const char *sigabbrev_np(int number)
{
	extern const char *const sys_sigabbrev[];

	return number > 0 && number <= SIGSYS ? sys_sigabbrev[number] : NULL;
}

const char *strerrorname_np(int number)
{
	static const char *const names[] = {
		"0",
#include "errno_names.inc"
	};

	return (unsigned)number < sizeof(names) / sizeof(*names) ? names[number] : NULL;
}
