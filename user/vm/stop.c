/* Ends a run on a timeout or a signal. */
#include "vm/stop.h"

#include <glib.h>
#include <signal.h>
#include <unistd.h>

#define GRACE_SECONDS 15

static volatile sig_atomic_t guarded_group, deferring, deferred, deferred_taken, reason;

static void on_signal(int number)
{
	if (deferring && !deferred && number != SIGALRM && number != SIGQUIT) {
		deferred = number;
		alarm(GRACE_SECONDS);
		return;
	}
	if (!reason)
		reason = deferred ? deferred : number;
	if (guarded_group)
		kill(-guarded_group, SIGKILL);
}

void stop__init(void)
{
	static const int numbers[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM };
	const struct sigaction action = { .sa_handler = on_signal };

	for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
		struct sigaction old;

		/* nohup's choice holds. */
		sigaction(numbers[i], &action, &old);
		if (numbers[i] == SIGHUP && old.sa_handler == SIG_IGN)
			signal(SIGHUP, SIG_IGN);
	}
	signal(SIGPIPE, SIG_IGN);
	/* In the background, reading the terminal then fails instead of suspending us. */
	signal(SIGTTIN, SIG_IGN);
}

void stop__after(unsigned int seconds)
{
	alarm(seconds);
}

pid_t stop__guard(pid_t group)
{
	pid_t before = guarded_group;

	guarded_group = group;
	if (group && reason)
		kill(-group, SIGKILL);
	return before;
}

void stop__defer_signals(void)
{
	deferring = true;
}

int stop__take_deferred(void)
{
	if (!deferred || deferred_taken)
		return 0;
	deferred_taken = true;
	return deferred;
}

int stop__reason(void)
{
	return reason;
}
