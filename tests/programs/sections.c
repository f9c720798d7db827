/* Announces sections in many ways. The size of each CQ that it makes says how far it has come. */
#include "rig.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#define FILLER_BYTES 100000

static void say(int fd, const char *text)
{
	NEED(write(fd, text, strlen(text)) == (ssize_t)strlen(text));
}

static void step(int number)
{
	ibv_destroy_cq(ibv_create_cq(ctx, number, NULL, NULL, 0));
}

static void say_after_filler(const char *text)
{
	static char filler[FILLER_BYTES];
	struct iovec parts[] = { { filler, sizeof(filler) },
				 { (char *)text, 3 },
				 { NULL, 0 },
				 { (char *)text + 3, strlen(text + 3) } };

	memset(filler, '\n', sizeof(filler));
	NEED(writev(STDOUT_FILENO, parts, 4) > FILLER_BYTES);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int out = dup(STDOUT_FILENO);

	NEED(devices && *devices && (ctx = ibv_open_device(*devices)));
	step(1);
	say(STDERR_FILENO, "test_unfinished ... ");
	step(2);
	say(STDERR_FILENO, "ok\ntest_");
	say(STDOUT_FILENO, "chatter\n");
	say(STDERR_FILENO, "sp");
	say(STDERR_FILENO, "lit\n");
	step(3);
	say_after_filler("test_vector\n");
	step(4);
	dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
	say(STDOUT_FILENO, "test_elsewhere\n");
	step(5);
	say(out, "test_copy\n");
	step(6);
	if (!fork()) {
		say(open("/dev/stderr", O_WRONLY | O_APPEND), "test_child\n");
		_exit(0);
	}
	wait(NULL);
	step(7);
	return 3;
}
