/* The life cycle of a capture: its ring, its runs, who is followed, and the count of losses. */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/capture/capture_private.h"
#include "recording/host/bpf_compat.h"
#include "recording/host/features.h"
#include "recording/host/host.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"

/* Between batches the owner sees to signals and time limits, however fast records come. */
#define BATCH_RECORDS 4096
/* More batches than a full ring holds. */
#define LAST_BATCHES (RING_BYTES / sizeof(struct ring_header) / BATCH_RECORDS)

static int map_fd(const struct capture *capture, const char *name)
{
	return bpf_map__fd(hooks__map(capture->hooks, name));
}

static int connect_to_hooks(struct capture *capture)
{
	/* Edge-triggered: the ring is readable whenever it is not empty. */
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	struct place_set *sets;
	struct stat namespace;

	if (stat("/proc/self/ns/pid", &namespace))
		return fail_errno(-errno, "cannot find this PID namespace: is /proc mounted?");
	sets = mmap(NULL, PLACE_SETS * sizeof(*sets), PROT_READ | PROT_WRITE, MAP_SHARED,
		    map_fd(capture, "place_sets"), 0);
	if (sets == MAP_FAILED)
		return fail_errno(-errno, "cannot map the BPF programs' table of call sites");
	capture->place_sets = sets;
	capture->control = hooks__control(capture->hooks);
	capture->control->pid_namespace = namespace.st_ino;
	capture->control->namespace_device = namespace.st_dev;
	capture->control->page_size = getpagesize();
	if (!stat("/proc/self/ns/net", &namespace))
		capture->own_network_namespace = (int64_t) namespace.st_ino;

	capture->ring =
		ring_buffer__new(map_fd(capture, "ring"), capture__take_record, capture, NULL);
	if (!capture->ring)
		return fail_errno(-errno, "cannot map the BPF ring buffer");
	capture->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (epoll_ctl(capture->epoll, EPOLL_CTL_ADD, map_fd(capture, "ring"), &event))
		return fail_errno(-errno, "cannot watch the BPF ring buffer");
	capture->mappings = mappings__new();
	return 0;
}

int capture__open(struct capture **result, enum hook_kind kind)
{
	struct capture *capture = g_new0(struct capture, 1);
	int err = hooks__open(&capture->hooks, kind);

	capture->epoll = -1;
	err = err ? features__blame(err) : connect_to_hooks(capture);
	if (err)
		capture__close(capture);
	else
		*result = capture;
	return err;
}

void capture__close(struct capture *capture)
{
	if (!capture)
		return;
	mappings__free(capture->mappings);
	if (capture->epoll >= 0)
		close(capture->epoll);
	ring_buffer__free(capture->ring);
	if (capture->place_sets)
		munmap(capture->place_sets, PLACE_SETS * sizeof(*capture->place_sets));
	hooks__close(capture->hooks);
	g_free(capture);
}

int capture__fd(const struct capture *capture)
{
	return capture->epoll;
}

bool capture__drain(struct capture *capture)
{
	struct epoll_event event;

	epoll_wait(capture->epoll, &event, 1, 0);
	if (capture->control->lost != capture->lost)
		mappings__note_loss(capture->mappings);
	capture->batch = BATCH_RECORDS;
	return ring_buffer__consume(capture->ring) == -EAGAIN;
}

static void drain_all(struct capture *capture)
{
	for (size_t i = 0; i < LAST_BATCHES && capture__drain(capture); i++)
		continue;
}

bool capture__has_open_files(struct capture *capture)
{
	drain_all(capture);
	return g_hash_table_size(capture->files.values);
}

void capture__begin(struct capture *capture, const struct capture_run *run)
{
	/* Drops what an earlier run's stragglers left. */
	drain_all(capture);
	capture->run = run;
	capture->armed = 0;
	capture->after_call = 0;
	capture->seq = 0;
	capture->totals = (struct capture_totals){ 0 };
	capture->processes = processes__new(capture->mappings);
	capture->unwinder = unwinder__new(capture->mappings);
	capture->sites = creation_sites__new(capture->place_sets, capture->unwinder);
	capture->cm_ids = cm_ids__new();
	capture->attached = g_hash_table_new(NULL, NULL);
	capture->remarks = remarks__new();
	capture->repeats = repeats__new();
	capture->files = quick_table__make(g_free);
	capture->lost = capture->control->lost;
	capture->shed = capture->control->shed;
	capture->control->last_file = 0;
	capture->control->follow_all = false;
	capture->control->follow_pid = 0;
	capture->control->follow_more = false;
	capture->control->all_stacks = run->all_call_sites;
	capture->control->creating =
		run->creation_sites ? creating_commands__list() : (struct creating_commands){ 0 };
	__atomic_store_n(&capture->control->run, ++capture->runs, __ATOMIC_RELEASE);
	capture->start = clock__now();
}

int capture__arm(struct capture *capture)
{
	for (struct instrument *const *at = capture->run->instruments; *at; at++) {
		int err = (*at)->after_capture ? hooks__await(capture->hooks) : 0;

		if (!err && (*at)->arm)
			err = (*at)->arm(*at, capture);
		if (err)
			return err;
		capture->after_call |= (uint32_t)((*at)->after_call != NULL) << capture->armed++;
	}
	return hooks__await(capture->hooks);
}

int capture__follow(struct capture *capture, pid_t pid, int pidfd)
{
	struct followed_task mark = { .run = capture->runs };

	if (!bpf_compat__lacks()->task_storage &&
	    bpf_map_update_elem(map_fd(capture, "followed"), &pidfd, &mark, BPF_ANY))
		return fail_errno(-errno, "cannot follow process %d", pid);
	capture->control->follow_pid = capture->control->follow_pid ?: (uint32_t)pid;
	return 0;
}

/*
 * A process that is running already may fail and exit before its call is read, and would get no
 * call site. Its QPs may also fail before it makes any call.
 */
static void meet_running(struct capture *capture, pid_t pid)
{
	json_t *facts;

	if (!pid || !g_hash_table_add(capture->attached, GUINT_TO_POINTER(pid)))
		return;
	mappings__read_running(capture->mappings, pid);
	facts = running_process__facts(pid);
	if (facts)
		capture__store_json(capture, RECORD_PROCESS, clock__now(), facts);
}

int capture__attach(struct capture *capture, pid_t pid, int pidfd)
{
	int err = capture__follow(capture, pid, pidfd);

	/* It has just exited, or is a zombie. */
	if (err)
		return err == -ENOENT || err == -ESRCH ? 0 : err;
	meet_running(capture, pid);
	if (capture->control->follow_pid == (uint32_t)pid)
		return 0;
	capture->control->follow_more = true;
	if (bpf_map_update_elem(map_fd(capture, "attached"), &pid, &capture->runs, BPF_ANY))
		return fail(-E2BIG, "cannot follow more than %d running processes (use -a)",
			    MOST_ATTACHED);
	return 0;
}

void capture__follow_all(struct capture *capture)
{
	json_auto_t *users = host__users();

	for_each_json(user, users)
		meet_running(capture, json__number(user, "pid", 0));
	capture->control->follow_all = true;
}

bool capture__follows(const struct capture *capture, pid_t pid, int pidfd)
{
	int map = map_fd(capture, "followed");
	struct followed_task mark;

	if (!bpf_compat__lacks()->task_storage)
		return !bpf_map_lookup_elem(map, &pidfd, &mark) && mark.run == capture->runs;
	for (uint64_t task, *last = NULL; !bpf_map_get_next_key(map, last, &task); last = &task)
		if (!bpf_map_lookup_elem(map, &task, &mark) && mark.run == capture->runs &&
		    mark.tid == (uint32_t)pid)
			return true;
	return capture->control->follow_pid == (uint32_t)pid || capture__attached_to(capture, pid);
}

/* How far a counter has risen, to @total, since it was last @seen. */
static uint64_t growth(uint64_t total, uint64_t *seen)
{
	uint64_t count = total - *seen;

	*seen = total;
	return count;
}

static void report_loss(struct capture *capture, uint64_t count, const char *reason,
			const char *what)
{
	if (!count)
		return;
	capture->totals.lost += count;
	capture__add_event(capture, clock__now(),
			   json_pack("{sssIssso}", "kind", "lost", "count", (json_int_t)count,
				     "reason", reason, "text",
				     json__format("%" PRIu64 " %s", count, what)));
}

static void report_losses(struct capture *capture)
{
	report_loss(capture, growth(capture->control->shed, &capture->shed), "shed",
		    "successful calls were dropped because the recorder fell behind");
	report_loss(capture, growth(capture->control->lost, &capture->lost), "missed",
		    "records did not fit in the ring, or were of calls whose end was not seen");
}

static void report_skips(struct capture *capture)
{
	report_loss(capture, hooks__take_skips(capture->hooks) + capture->skips, "skipped",
		    "hooks were skipped by the kernel, for followed processes or others");
	capture->skips = 0;
	capture->skips_read = clock__now();
}

void capture__idle(struct capture *capture)
{
	uint64_t now = clock__now();

	report_losses(capture);
	if (now > MAX(capture->skips_read, capture->start) + SKIPS_INTERVAL)
		report_skips(capture);
	/* What a process sent before an earlier idle moment has been read by this one. */
	if (!capture__drain(capture)) {
		mappings__forget(capture->mappings, capture->last_idle);
		capture->last_idle = now;
	}
	for_each_instrument(instrument, capture, on_idle)
		instrument->on_idle(instrument);
	capture->streak.kernel_tid = 0;
}

static void report_counters(struct capture *capture)
{
	json_t *facts = hooks__facts(capture->hooks);

	report_losses(capture);
	report_skips(capture);
	capture->totals.doorbells = growth(hooks__doorbells(capture->hooks), &capture->doorbells);
	json__put(facts, "doorbells", json_integer(capture->totals.doorbells));
	capture__add_host_facts(capture, facts);
}

void capture__end(struct capture *capture, struct capture_totals *totals)
{
	__atomic_store_n(&capture->control->run, 0, __ATOMIC_RELEASE);
	drain_all(capture);
	capture__idle(capture);
	while (capture->armed) {
		struct instrument *instrument = capture->run->instruments[--capture->armed];

		if (instrument->disarm)
			instrument->disarm(instrument);
	}
	report_counters(capture);
	*totals = capture->totals;

	quick_table__free(&capture->files);
	g_clear_pointer(&capture->repeats, repeats__free);
	g_clear_pointer(&capture->remarks, remarks__free);
	g_clear_pointer(&capture->attached, g_hash_table_unref);
	g_clear_pointer(&capture->cm_ids, g_hash_table_unref);
	g_clear_pointer(&capture->sites, creation_sites__free);
	g_clear_pointer(&capture->unwinder, unwinder__free);
	g_clear_pointer(&capture->processes, processes__free);
	json_decref(g_steal_pointer(&capture->network));
	capture->streak.kernel_tid = 0;
	capture->run = NULL;
}
