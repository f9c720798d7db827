/* The process beside QEMU that plays an mlx5 card. */
#include "vm/card_process.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/error.h"
#include "vm/mlx5/model.h"

/* Whatever else it kept open would stay open for as long as the guest runs, locks included. */
static void keep_only(int first, int second)
{
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	for (int fd = STDERR_FILENO + 1; fd < MAX(first, second); fd++)
		if (fd != first && fd != second)
			close(fd);
	closefrom(MAX(first, second) + 1);
}

static int play_card(const struct vm_options *options, int proxy, int qtest)
{
	const struct mlx5_config config = {
		.infiniband = !options->device->ethernet,
		.refusals = (const void *)options->firmware_errors->data,
		.refusal_count = options->firmware_errors->len,
	};

	/* Like QEMU, it must miss Ctrl-C and not outlive us. It may still write to the terminal. */
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGTTOU, SIG_IGN);
	keep_only(proxy, qtest);
	return mlx5__serve(&config, proxy, qtest) ? cli__fail() : 0;
}

int card_process__start(pid_t *pid, const struct vm_options *options, int theirs[2])
{
	int proxy[2] = { -1, -1 }, qtest[2] = { -1, -1 }, err = 0;
	pid_t child = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, proxy) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, qtest) || (child = fork()) < 0)
		err = fail_errno(-errno, "cannot start the mlx5 model");
	else if (!child)
		_exit(play_card(options, proxy[0], qtest[0]));
	close(proxy[0]);
	close(qtest[0]);
	theirs[0] = proxy[1];
	theirs[1] = qtest[1];
	*pid = MAX(child, 0);
	return err;
}

void card_process__stop(pid_t *pid)
{
	if (!*pid)
		return;
	kill(*pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(*pid, NULL, 0));
	*pid = 0;
}
