/* One run of a sweep, and what was found in it. */
#include "reproduction/sweep/trial.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "util/clock.h"
#include "util/error.h"
#include "util/text.h"

#define SHORTEST_TIMEOUT_NS (10 * NS_PER_S)
#define TIMEOUT_FACTOR 5

void trial__add_finding(struct trial *trial, enum outcome outcome, const char *format, ...)
{
	g_autofree char *earlier = trial->detail;
	g_autofree char *text = FORMAT_ARGUMENTS(format);

	trial->detail = earlier ? g_strjoin("; ", earlier, text, NULL) : g_strdup(text);
	trial->outcome = MIN(trial->outcome, outcome);
	trial->findings |= 1u << outcome;
}

void trial__judge_ending(struct trial *trial, uint64_t timeout_ns)
{
	int signal = run_result__crash_signal(&trial->run);

	if (signal)
		trial__add_finding(trial, OUTCOME_CRASH, "it died of SIG%s", sigabbrev_np(signal));
	if (trial->run.timed_out)
		trial__add_finding(trial, OUTCOME_HANG, "it was still running after %.3g s",
				   (double)timeout_ns / 1e9);
}

void trial__clear(struct trial *trial)
{
	g_free(trial->detail);
	g_clear_pointer(&trial->leaks, g_array_unref);
	g_clear_pointer(&trial->kernel_lines, g_ptr_array_unref);
}

int run_result__crash_signal(const struct run_result *run)
{
	switch (run->signal) {
	case SIGSEGV:
	case SIGBUS:
	case SIGABRT:
	case SIGILL:
	case SIGFPE:
	case SIGTRAP:
		return run->signal;
	default:
		return run->descendant_signal;
	}
}

int run_result__check_clean(const struct run_result *run, const char *name)
{
	int signal = run->signal ?: run_result__crash_signal(run);

	if (run->timed_out)
		return fail(-ETIMEDOUT, "%s does not end in time even without a fault", name);
	if (signal)
		return fail(-ECHILD, "%s dies of SIG%s even without a fault", name,
			    sigabbrev_np(signal) ?: "RT");
	if (!run->calls && (run->status == 126 || run->status == 127))
		return fail(-ENOEXEC, "cannot sweep %s, which does not start", name);
	if (run->status)
		notice("%s exits with status %d even without a fault", name, run->status);
	if (run->lost)
		notice("calls of the first run were lost, so some fault points may be missed");
	return 0;
}

uint64_t trial__timeout(uint64_t duration_ns)
{
	return MAX(SHORTEST_TIMEOUT_NS, TIMEOUT_FACTOR * duration_ns);
}
