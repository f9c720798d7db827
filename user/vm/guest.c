/* The host's side of a running guest: relays CMD's streams and works out the exit status. */
#include "vm/guest.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/error.h"
#include "vm/boot.h"
#include "vm/channel.h"
#include "vm/console.h"
#include "vm/run.h"
#include "vm/stop.h"

#define SIGNAL_CHECK_MS 200
#define EXIT_KERNEL_DIED 1

enum {
	WATCH_AGENT,
	WATCH_CONTROL,
	WATCH_STDIN,
	WATCH_COUNT
};

struct guest {
	const struct machine *machine;
	struct qemu qemu;
	struct pollfd watch[WATCH_COUNT];
	int number;
	int partner;
	bool started;
	bool lent_terminal;
	struct termios terminal; /* as it was before */
	int status; /* negative until it is known */
};

/* Returns false if the other guest of a pair is gone instead. */
static bool meet_partner(const struct guest *guest)
{
	char byte = 0;

	if (guest->partner < 0)
		return true;
	send(guest->partner, &byte, 1, MSG_NOSIGNAL);
	return read(guest->partner, &byte, 1) == 1;
}

static int write_output(int fd, const struct message *message)
{
	for (size_t done = 0; done < message->size && !stop__reason();) {
		ssize_t count = write(fd, message->data + done, message->size - done);

		if (count >= 0)
			done += count;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ fd, POLLOUT, 0 }, 1, -1);
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

static int pass_output(struct guest *guest, int fd, const struct message *message)
{
	int err = write_output(fd, message);

	if (err == -EPIPE)
		guest->status = 128 + SIGPIPE;
	else if (err)
		return fail_errno(err, "cannot write the command's output");
	return 0;
}

static void pass_input(struct guest *guest)
{
	char data[MESSAGE_MAX];
	ssize_t count = guest->number == 1 ? read(STDIN_FILENO, data, sizeof(data)) : 0;

	if (count < 0 && (errno == EINTR || errno == EAGAIN))
		return;
	guest->watch[WATCH_STDIN].fd = -1;
	channel__send(guest->qemu.agent, MESSAGE_STDIN, data, MAX(count, 0));
}

/* Keys go to the guest as typed, except Ctrl-\, which must still stop a guest that hangs. */
static bool lend_terminal(struct guest *guest)
{
	struct termios raw;

	if (guest->partner >= 0 || !isatty(STDOUT_FILENO) || !isatty(STDERR_FILENO) ||
	    tcgetpgrp(STDIN_FILENO) != getpgrp() || tcgetattr(STDIN_FILENO, &guest->terminal))
		return false;
	raw = guest->terminal;
	raw.c_iflag &= ~(ICRNL | IXON);
	raw.c_lflag &= ~(ICANON | ECHO | IEXTEN);
	raw.c_cc[VINTR] = raw.c_cc[VSUSP] = _POSIX_VDISABLE;
	raw.c_cc[VMIN] = 1;
	return !tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

static void start_command(struct guest *guest)
{
	struct winsize size = { 0 };

	guest->started = true;
	guest->lent_terminal = lend_terminal(guest);
	stop__defer_signals();
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	channel__send(guest->qemu.agent, MESSAGE_START, &size,
		      guest->lent_terminal ? sizeof(size) : 0);
}

static int hear_agent(struct guest *guest)
{
	struct message message;

	if (channel__receive(guest->qemu.agent, &message))
		return fail(-EHOSTDOWN, guest->started ? "the guest died while the command ran" :
							 "the guest died before the command began");
	switch (message.type) {
	case MESSAGE_READY:
		if (!meet_partner(guest))
			return fail(-ECANCELED, "the other guest did not start");
		start_command(guest);
		return 0;
	case MESSAGE_WANT_STDIN:
		guest->watch[WATCH_STDIN].fd = STDIN_FILENO;
		if (guest->number != 1)
			pass_input(guest);
		return 0;
	case MESSAGE_STDOUT:
		return pass_output(guest, STDOUT_FILENO, &message);
	case MESSAGE_STDERR:
		return pass_output(guest, STDERR_FILENO, &message);
	case MESSAGE_EXIT:
		guest->status = message.data[0];
		return 0;
	default:
		return fail(-EPROTO, "the guest sent an unknown message");
	}
}

static int relay(struct guest *guest)
{
	int err = 0;

	guest->watch[WATCH_AGENT] = (struct pollfd){ guest->qemu.agent, POLLIN, 0 };
	guest->watch[WATCH_CONTROL] = (struct pollfd){ guest->qemu.control, POLLIN, 0 };
	guest->watch[WATCH_STDIN] = (struct pollfd){ -1, POLLIN, 0 };
	dprintf(guest->qemu.control, "%d %jd %s\n", guest->number, (intmax_t)time(NULL),
		guest->machine->run_directory);

	while (!err && guest->status < 0) {
		unsigned char signal = stop__take_deferred();

		if (signal)
			channel__send(guest->qemu.agent, MESSAGE_SIGNAL, &signal, 1);
		if (poll(guest->watch, WATCH_COUNT, SIGNAL_CHECK_MS) <= 0)
			continue;
		if (guest->watch[WATCH_STDIN].revents)
			pass_input(guest);
		if (guest->watch[WATCH_CONTROL].revents)
			run__answer_request(guest->machine->options, guest->qemu.control);
		if (guest->watch[WATCH_AGENT].revents)
			err = hear_agent(guest);
	}
	return err;
}

int guest__trouble(void)
{
	if (!stop__reason())
		return cli__fail();
	if (stop__reason() != SIGALRM)
		return 128 + stop__reason();
	cli__say("the guest timed out (see --timeout)");
	return EXIT_TROUBLE;
}

/* CMD has not begun, and nothing that the user brought can be to blame. */
static bool deserves_second_try(const struct guest *guest, int err)
{
	return err == -EHOSTDOWN && !guest->started && !stop__reason() && guest->partner < 0 &&
	       !guest->machine->options->modules->len;
}

int guest__run(struct machine *machine, int number, int partner)
{
	struct guest guest = { machine, .number = number, .partner = partner, .status = -1 };
	int err;

	machine->console = console__open();
	if (machine->console < 0)
		return cli__fail();
	stop__after(machine->options->timeout_s);
	for (bool first = true;; first = false) {
		err = boot__guest(&guest.qemu, machine);
		err = err ?: relay(&guest);
		if (!first || !deserves_second_try(&guest, err))
			break;
		qemu__stop(&guest.qemu);
		console__keep(machine->console, machine->options->console);
		notice("%s; trying once more", error__text());
	}
	if (guest.lent_terminal)
		tcsetattr(STDIN_FILENO, TCSADRAIN, &guest.terminal);
	/* The other guest may still need this one's answers. */
	if (!err)
		meet_partner(&guest);
	qemu__stop(&guest.qemu);
	if (!err)
		return guest.status;

	if (!stop__reason() || stop__reason() == SIGALRM)
		console__keep(machine->console, machine->options->console);
	guest.status = guest__trouble();
	return err == -EHOSTDOWN && guest.started && !stop__reason() ? EXIT_KERNEL_DIED :
								       guest.status;
}
