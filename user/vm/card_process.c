/* The process beside QEMU that plays an mlx5 card. */
#include "vm/card_process.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/error.h"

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

static int play_card(const struct machine *machine, const int fds[MLX5_FDS])
{
	const struct vm_options *options = machine->options;
	const struct mlx5_config config = {
		.infiniband = !options->device->ethernet,
		.refusals = (const void *)options->firmware_errors->data,
		.refusal_count = options->firmware_errors->len,
		.limits = options->limits,
		.ib_mtu = options->ib_mtu,
	};

	/* Like QEMU, it must miss Ctrl-C and not outlive us. It may still write to the terminal. */
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGTTOU, SIG_IGN);
	keep_only(fds[MLX5_FD_DEVICE], fds[MLX5_FD_MEMORY]);
	return mlx5__serve(&config, machine->card_protocol, fds) ? cli__fail() : 0;
}

int card_process__start(pid_t *pid, const struct machine *machine, int theirs[MLX5_FDS])
{
	int ours[MLX5_FDS];
	int err = mlx5__open_link(machine->card_protocol, machine->run_directory, ours, theirs);
	pid_t child;

	if (err)
		return err;
	child = fork();
	if (!child)
		_exit(play_card(machine, ours));
	if (child < 0)
		err = fail_errno(-errno, "cannot start the mlx5 model");
	for (size_t i = 0; i < MLX5_FDS; i++) {
		close(ours[i]);
		if (err)
			close(theirs[i]);
	}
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
