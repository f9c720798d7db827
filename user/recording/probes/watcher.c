/* Puts changes of the host's devices and links, and the kernel's log lines, on the timeline. */
#include "recording/probes/watcher.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "recording/host/host_parts.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/json.h"
#include "util/kernel_log.h"
#include "util/sysfs.h"

/* Nothing announces a change of an InfiniBand port to a process that has not opened its device. */
#define RESCAN_INTERVAL (5 * NS_PER_S)
#define SHORTEST_INTERVAL (NS_PER_S / 10)
/* A worker in the kernel updates the GID tables a little after the address changed. */
#define SCANS_AFTER_A_CHANGE 2

#define LOG_LINES_PER_WINDOW 500
#define LOG_WINDOW (60 * NS_PER_S)
#define FRAMES_PER_WARNING 24

struct watcher {
	struct instrument instrument;
	struct capture *capture;
	uint64_t last_look;

	struct mnl_socket *changes;
	char *device_names;
	json_t *links; /* the names of those that have had to do with RDMA */
	struct network *network;
	json_t *outline;
	uint64_t last_scan;
	unsigned scans_due;
	bool request_failed; /* since the facts were last stored for that reason */
	uint64_t next_failure_scan;

	struct kernel_log *log;
	bool garbles_backtraces; /* and has yet to say so */
	unsigned frames_wanted;
	uint64_t window_start;
	unsigned
		window_lines[2]; /* a driver's chatter must not use up the share of warnings, [1] */
	unsigned lines_dropped;
};

static void add_change(struct watcher *watcher, const char *subject, json_t *before, json_t *after)
{
	const char *old = json_string_value(before), *new = json_string_value(after);
	json_t *text;

	if (old && new)
		text = json__format("%s changed from %s to %s", subject, old, new);
	else if (!strcmp(old ? old : new, "present"))
		text = json__format("%s %s", subject, old ? "went away" : "appeared");
	else
		text = json__format("%s %s: %s", subject, old ? "went away" : "appeared",
				    old ? old : new);
	capture__add_event(watcher->capture, clock__now(),
			   json_pack("{ss ss sO? sO? so}", "kind", "host_change", "subject",
				     subject, "before", before, "after", after, "text", text));
}

/* A link that went down and came back between two looks differs only in its count of changes. */
static void add_flaps(struct watcher *watcher, const struct network *network)
{
	for_each_item(netdev, network->netdevs) {
		const char *name = netdev->name;
		const struct netdev *before = network__netdev(watcher->network, name);
		long long count = before ? netdev->carrier_changes - before->carrier_changes : 0;

		if (count > 1 && json_object_get(watcher->links, name))
			capture__add_event(
				watcher->capture, clock__now(),
				json_pack("{ss ss+ so}", "kind", "host_change", "subject", "link ",
					  name, "text",
					  json__format("the carrier of %s changed %lld times", name,
						       count)));
	}
}

static bool add_changes(struct watcher *watcher, json_t *outline)
{
	const char *subject;
	json_t *state;

	if (json_equal(outline, watcher->outline))
		return false;
	json_object_foreach(watcher->outline, subject, state)
		if (!json_equal(state, json_object_get(outline, subject)))
			add_change(watcher, subject, state, json_object_get(outline, subject));
	json_object_foreach(outline, subject, state)
		if (!json_object_get(watcher->outline, subject))
			add_change(watcher, subject, NULL, state);
	return true;
}

/* Stores the facts if they changed, or @always. */
static void scan(struct watcher *watcher, bool always)
{
	json_auto_t *facts = json_pack("{so}", "devices", host__devices());
	struct network *network;
	json_t *outline;

	host__add_network(facts);
	network = network__new(facts);
	outline = host__outline(network, watcher->links);
	if (watcher->outline) {
		add_flaps(watcher, network);
		if (add_changes(watcher, outline) || always)
			capture__add_host_facts(watcher->capture, json_incref(facts));
	}
	network__free(watcher->network);
	json_decref(watcher->outline);
	watcher->network = network;
	watcher->outline = outline;
	watcher->last_scan = clock__now();
}

/* What the messages say does not matter: a scan finds out, even after the socket overflowed. */
static bool links_have_changed(struct watcher *watcher)
{
	bool changed = false;
	char byte;

	while (watcher->changes &&
	       (recv(mnl_socket_get_fd(watcher->changes), &byte, 1, MSG_DONTWAIT) > 0 ||
		errno == ENOBUFS))
		changed = true;
	return changed;
}

static bool devices_have_changed(struct watcher *watcher)
{
	g_auto(GStrv) names = sysfs__list("/sys/class/infiniband");
	g_autofree char *before = watcher->device_names;

	watcher->device_names = g_strjoinv("/", names);
	return g_strcmp0(before, watcher->device_names);
}

static void report_dropped_lines(struct watcher *watcher, uint64_t now)
{
	if (watcher->lines_dropped)
		capture__add_event(watcher->capture, now,
				   json_pack("{ss si so}", "kind", "kernel_log", "dropped",
					     watcher->lines_dropped, "text",
					     json__format("%u more lines were left out",
							  watcher->lines_dropped)));
	watcher->window_start = now;
	watcher->window_lines[0] = watcher->window_lines[1] = watcher->lines_dropped = 0;
}

static bool is_wanted(struct watcher *watcher, const struct kernel_line *line)
{
	if (line->kind == KERNEL_LINE_TROUBLE)
		watcher->frames_wanted = FRAMES_PER_WARNING;
	if (line->kind != KERNEL_LINE_FRAME)
		return line->kind != KERNEL_LINE_OTHER;
	return watcher->frames_wanted && watcher->frames_wanted--;
}

/* A return probe replaces a return address, and the kernel prints the stack as it finds it. */
static void warn_of_garbled_frames(struct watcher *watcher, uint64_t when)
{
	const char *text =
		"the probes of live origins can garble this backtrace: a frame such as NAME+0x20/0x20, repeated, stands for an RDMA function (record with --origin=replay or off to get it whole)";

	watcher->garbles_backtraces = false;
	notice("the kernel logged a warning, and %s", text);
	capture__add_event(watcher->capture, when,
			   json_pack("{ss ss}", "kind", "note", "text", text));
}

static void read_log(struct watcher *watcher)
{
	struct kernel_line line;

	while (watcher->log && kernel_log__next(watcher->log, &line)) {
		uint64_t when = MAX(MIN(line.time_ns, clock__now()), watcher->last_look);

		if (!is_wanted(watcher, &line))
			continue;
		if (watcher->window_lines[line.kind != KERNEL_LINE_RDMA]++ >=
		    LOG_LINES_PER_WINDOW) {
			watcher->lines_dropped++;
			continue;
		}
		capture__add_event(watcher->capture, when,
				   json_pack("{ss si sb so}", "kind", "kernel_log", "level",
					     line.level, "warning",
					     line.kind == KERNEL_LINE_TROUBLE, "text",
					     json__string(line.text)));
		if (line.kind == KERNEL_LINE_TROUBLE && watcher->garbles_backtraces)
			warn_of_garbled_frames(watcher, when);
	}
}

static void look(struct watcher *watcher, uint64_t now)
{
	bool changed = devices_have_changed(watcher);
	bool for_failure = watcher->request_failed && now >= watcher->next_failure_scan;

	if (links_have_changed(watcher) || changed)
		watcher->scans_due = SCANS_AFTER_A_CHANGE;
	read_log(watcher);
	if (now - watcher->window_start >= LOG_WINDOW)
		report_dropped_lines(watcher, now);
	if (for_failure || watcher->scans_due || now - watcher->last_scan >= RESCAN_INTERVAL)
		scan(watcher, for_failure);
	if (for_failure) {
		watcher->request_failed = false;
		watcher->next_failure_scan = now + RESCAN_INTERVAL;
	}
	if (watcher->scans_due)
		watcher->scans_due--;
	watcher->last_look = now;
}

static void on_idle(struct instrument *self)
{
	struct watcher *watcher = (struct watcher *)self;
	uint64_t now = clock__now();

	if (now - watcher->last_look >= SHORTEST_INTERVAL)
		look(watcher, now);
}

/* The neighbour entries of that moment show where the packets of a failed request went. */
static void on_event(struct instrument *self, const json_t *event)
{
	if (json__is_text(event, "kind", "qp_error") ||
	    (json__is_text(event, "kind", "completion") && json__flag(event, "failed")))
		((struct watcher *)self)->request_failed = true;
}

/* The other end of a failed request sees no failure, and its answers may have gone astray. */
static void add_last_neighbours(struct watcher *watcher)
{
	json_auto_t *facts = json_object();

	host__add_network(facts);
	if (json_array_size(json__at(facts, "neighbours")))
		capture__add_host_facts(watcher->capture, json_pack("{sO}", "neighbours",
								    json__at(facts, "neighbours")));
}

/* A host that hides its log or its links is recorded without them. */
static int arm(struct instrument *self, struct capture *capture)
{
	struct watcher *watcher = (struct watcher *)self;

	*watcher = (struct watcher){ .instrument = *self,
				     .capture = capture,
				     .links = json_object(),
				     .garbles_backtraces = watcher->garbles_backtraces };
	watcher->changes = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (watcher->changes)
		mnl_socket_bind(watcher->changes,
				RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
				MNL_SOCKET_AUTOPID);
	kernel_log__open(&watcher->log);
	devices_have_changed(watcher);
	scan(watcher, false);
	watcher->last_look = watcher->window_start = watcher->last_scan;
	return 0;
}

static void disarm(struct instrument *self)
{
	struct watcher *watcher = (struct watcher *)self;

	look(watcher, clock__now());
	add_last_neighbours(watcher);
	report_dropped_lines(watcher, clock__now());
	if (watcher->changes)
		mnl_socket_close(watcher->changes);
	kernel_log__close(watcher->log);
	g_free(watcher->device_names);
	json_decref(watcher->links);
	network__free(watcher->network);
	json_decref(watcher->outline);
}

struct instrument *watcher__new(bool live_origins)
{
	struct watcher *watcher = g_new0(struct watcher, 1);

	watcher->instrument = (struct instrument){
		.arm = arm, .on_event = on_event, .on_idle = on_idle, .disarm = disarm
	};
	watcher->garbles_backtraces = live_origins;
	return &watcher->instrument;
}
