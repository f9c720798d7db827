/* Says how a program ended when nothing explains it: what was watched, and what to try next. */
#include <inttypes.h>

#include "diagnosis/findings/run.h"
#include "drivers/driver.h"
#include "recording/decode/finding.h"
#include "util/clock.h"
#include "util/json.h"
#include "util/text.h"

#define MOST_WAITS 6
/* A wrapper that goes on for longer than this after a process has ended did not end over it. */
#define WRAPPER_LAG (5 * NS_PER_S)

/* Which of the optional probes the recording had. */
struct coverage {
	bool library;
	bool providers, completions; /* those of every device that was used */
};

static struct coverage read_coverage(const struct run *run)
{
	const struct host *host = run->recording->host;
	/* The probes that were wanted in the libraries may not have reached the program. */
	bool reached = !json__at(host->facts, "unhooked.libibverbs");
	bool probed = reached && json__flag(host->facts, "watched.providers");
	struct coverage coverage = { reached && json__flag(host->facts, "watched.library"),
				     probed && g_hash_table_size(run->devices), true };

	for_each_value(const char, device, run->devices) {
		const struct driver *driver = driver__of(host__device(host, device));

		coverage.providers &= !driver->software;
		coverage.completions &= driver->software ?
						json__flag(host->facts, "watched.driver_hooks") :
						probed && driver->error_syndrome;
	}
	coverage.completions |= reached && json__flag(host->facts, "watched.data_path");
	return coverage;
}

static void add_coverage(const struct run *run, struct coverage coverage, json_t *notes)
{
	const char *name;
	json_t *missing;

	json__append(notes, "watched", json_string("system calls on RDMA devices"));
	json__append(notes, "watched", json_string("CM and async events"));
	json__append(notes, coverage.completions ? "watched" : "not_watched",
		     json_string("error completions"));
	if (coverage.providers && !coverage.library) {
		json__append(notes, "watched",
			     json_string("refusals of control verbs inside libibverbs"));
		json__append(notes, "not_watched",
			     json_string("refusals inside librdmacm, and of posts"));
	} else {
		json__append(notes, coverage.library ? "watched" : "not_watched",
			     json_string("refusals inside the RDMA libraries"));
	}
	json_object_foreach(json__at(run->recording->host->facts, "unhooked"), name, missing)
		json__append(notes, "not_watched", json__string(json_string_value(missing)));
	if (run->recording->has_gaps)
		json__append(notes, "not_watched", json_string("the events that were lost"));
	json__append(notes, "not_watched", json_string("the data"));
	json__append(notes, "not_watched", json_string("the program's other system calls"));
}

/* Threads in the RDMA libraries and QPs come first. Of the other threads, the main one will do. */
static void add_waits(const struct run *run, json_t *notes)
{
	size_t count = 0;

	for (int telling = 1; telling >= 0; telling--)
		for_each_pointer(const struct seen_wait, seen, run->waits) {
			bool tells = seen->wait.is_qp || seen->wait.thread.called;

			if (tells == telling && seen->wait.moment == WAIT_AT_END &&
			    (tells || seen->event->tid == seen->event->pid) && count++ < MOST_WAITS)
				json__append(notes, "waits",
					     json__format("pid %u: %s", seen->event->pid,
							  event__text(seen->event) ?: "?"));
		}
	if (count > MOST_WAITS)
		json__append(
			notes, "waits",
			json__format("and %zu more: see 'verbtrace report'", count - MOST_WAITS));
}

static char *command_line(const struct host *host)
{
	GString *line = g_string_new(NULL);

	for_each_json(word, json__at(host->facts, "command")) {
		g_autofree char *quoted = text__shell_word(json_string_value(word) ?: "");

		g_string_append_printf(line, "%s%s", word_index ? " " : "", quoted);
	}
	/* A whole script would bury the advice. */
	if (!line->len || line->len > 120 || strchr(line->str, '\n'))
		g_string_assign(line, "CMD");
	return g_string_free(line, FALSE);
}

static void advise(const struct run *run, struct coverage coverage, const struct ending *ending,
		   bool waited, struct cause *cause)
{
	g_autofree char *command = command_line(run->recording->host);

	if (signal__is_crash(ending->signal) && (coverage.library || !run->calls))
		cause__advise(cause, "run 'gdb --args %s' to see the crash", command);
	else if (ending->signal == SIGKILL && !waited)
		cause__advise(cause,
			      "see who sent it: 'dmesg' names the victims of the OOM killer");
	else if (waited)
		cause__advise(
			cause,
			"if it should have gone on, record its peers too, and give all the files to 'verbtrace explain'");
	else if (!run->calls && (ending->status == 126 || ending->status == 127))
		cause__advise(
			cause,
			"read the message on stderr: that status usually means that a command could not start");
	else if (!run->calls && !json__at(run->recording->host->facts, "attached"))
		cause__advise(cause, "run 'verbtrace doctor' to see whether RDMA works here");
	else if (!coverage.completions)
		cause__advise(cause, "run 'verbtrace record --library --data-path -- %s'", command);
	else if (!coverage.library)
		cause__advise(cause, "run 'verbtrace record --library -- %s'", command);
	else
		cause__advise(cause, "run 'strace -f %s' to see its other system calls", command);
}

static void describe(const struct run *run, struct event *finding, const struct ending *ending,
		     const char *id)
{
	struct cause *cause = &event__diagnosis(finding)->cause;
	struct coverage coverage = read_coverage(run);

	cause->certainty = CERTAINTY_UNKNOWN;
	if (run->last_failure && finding->failed)
		cause__set(
			cause, id,
			"%s. The cause is unknown: the run went on after its last failure, call %" PRIu64
			" of",
			event__text(finding), run->last_failure);
	else
		cause__set(cause, id, "%s. %s", event__text(finding),
			   finding->failed ? "The cause is unknown: there is no error or hang in" :
					     "No error or hang was seen in");
	if (run->calls)
		cause__append(cause, " its %" PRIu64 " recorded call%s", run->calls,
			      run->calls == 1 ? "" : "s");
	else
		cause__append(
			cause,
			" the recording, during which it made no system call on an RDMA device");
	add_waits(run, finding->notes);
	add_coverage(run, coverage, finding->notes);
	advise(run, coverage, ending, !finding->failed, cause);
}

static bool was_interrupted(const struct run *run, const struct seen_ending *seen)
{
	const struct seen_ending *interrupt = run__process(run, seen->ending.pid)->interrupt;

	/* Some programs handle a signal and go on, as a JVM does with SIGQUIT. */
	if (interrupt && signal__is_crash(seen->ending.signal))
		return seen->event->time_ns <= interrupt->event->time_ns + WRAPPER_LAG;
	return interrupt || ending__was_requested(&seen->ending);
}

static struct event *remark_on_running(const struct run *run)
{
	int64_t pid = json__number(run->recording->host->facts, "attached.pid", 0);
	g_autofree char *text = g_strdup_printf("pid %" PRId64 " was still running", pid);
	struct event *remark;

	if (!pid)
		return NULL;
	remark = finding__new(run->recording->first, "program_running", text);
	remark->failed = false;
	describe(run, remark, &(struct ending){ 0 }, "program_running");
	return remark;
}

/*
 * The process to tell of, given the end of the @first. A wrapper such as sh, timeout or mpirun only
 * passes on what became of the program, and stops the other processes once one has failed.
 */
static const struct seen_ending *choose(const struct run *run, const struct seen_ending *first)
{
	const struct seen_ending *latest = NULL;

	for_each_pointer(const struct seen_ending, seen, run->endings) {
		if (seen == first && !ending__was_requested(&first->ending))
			break;
		if (seen == first)
			return first;
		if (signal__is_crash(seen->ending.signal) && !was_interrupted(run, seen))
			return seen;
		if (first && seen->event->time_ns + WRAPPER_LAG < first->event->time_ns)
			continue;
		if (first && !was_interrupted(run, seen))
			return seen;
		latest = seen->ending.signal ? seen : latest;
	}
	return latest ?: first;
}

/*
 * Whether the failures cannot be what ended the process @told: each was followed by more work in
 * its own process, or came before that process began. A suite's exit status sums up all of its
 * tests.
 */
static bool left_failures_behind(const struct run *run, const struct seen_ending *told)
{
	uint64_t began = GPOINTER_TO_SIZE(
		g_hash_table_lookup(run->first_opens, GUINT_TO_POINTER(told->ending.pid)));

	if (!run->last_failure || (told->event->mark && !told->ending.signal))
		return false;
	for_each_value(const struct run, any, run->runs)
		for_each_value(const struct seen_process, process, any->processes)
			if (process->open_failure > (any == run ? began : 0))
				return false;
	return true;
}

struct event *run__find_ending(struct run *run, bool failed)
{
	const json_t *facts = run->recording->host->facts;
	bool is_program =
		json_array_size(json__at(facts, "command")) || json__at(facts, "attached");
	const struct seen_ending *first = NULL, *told;
	g_autofree char *text = NULL, *wrapper = NULL, *whole = NULL;
	struct event *finding;

	for_each_pointer(const struct seen_ending, seen, run->endings)
		if (seen->ending.first && (!first || signal__is_crash(seen->ending.signal)))
			first = seen;
	if (!first && json__at(facts, "attached"))
		return failed ? NULL : remark_on_running(run);
	if (first && !first->ending.status && !first->ending.signal)
		first = NULL;
	told = choose(run, first);
	/* A scenario's own outcomes say how it went, and a host's processes come and go. */
	if (!told || (!is_program && !signal__is_crash(told->ending.signal)))
		return NULL;
	/* Pairing the ends may have shown that all were recovered from. */
	if (!failed)
		run->last_failure = 0;
	if (failed && (was_interrupted(run, told) || !left_failures_behind(run, told)))
		return NULL;
	text = ending__describe(&told->ending);
	wrapper = first && first != told ? ending__describe(&first->ending) : NULL;
	whole = g_strconcat(wrapper ?: "", wrapper ? ", after " : "", text, NULL);
	finding = finding__new(told->event, "program_failed", whole);
	/* A script that succeeds may well kill its own helpers. */
	finding->failed =
		first ? !was_interrupted(run, told) : signal__is_crash(told->ending.signal);
	first = first ?: told;
	/* An exit status is about the whole run. */
	if (!told->ending.signal)
		finding->mark = NULL;
	json__put(finding->notes, first->ending.signal ? "signal" : "exit_status",
		  json_integer(first->ending.signal ?: first->ending.status));
	json__put(finding->notes, "call_site",
		  json_incref(json__at(told->event->notes, "call_site")));
	describe(run, finding, &told->ending,
		 told->ending.signal ? "program_died" : "program_failed");
	if (!finding->failed && failed)
		event__clear(&finding);
	if (!finding || !finding->failed)
		return finding;
	g_ptr_array_add(run->findings, finding);
	return NULL;
}
