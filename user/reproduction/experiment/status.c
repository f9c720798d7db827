/* Tells the search for a check where the driver keeps a status, and words what it finds. */
#include "reproduction/experiment/status.h"

#include <errno.h>

#include "locate/debuginfo/debuginfo.h"
#include "locate/path/setter.h"
#include "recording/probes/completion_layout.h"
#include "reproduction/experiment/check.h"
#include "util/error.h"

/* An assignment this few lines after a test is the one that the test guards. */
#define GUARDED_LINES 3

static const struct driver *driver_of(const struct event *event)
{
	return driver__of(host__device(event->host, event->device));
}

bool completion__has_setter(const struct event *event)
{
	const struct notification *completion = event__notification(event);

	return event->kind == EVENT_COMPLETION && event->failed && completion &&
	       completion->status > IBV_WC_SUCCESS && driver_of(event)->statuses;
}

static int translate(const struct driver *driver, uint32_t own)
{
	struct ring_completion record = { .status = own };

	if (driver->translate_completion)
		driver->translate_completion(&record);
	return (int)record.status;
}

/* A request that failed and was then only flushed had some other status before. */
static uint32_t statuses_behind(const struct driver *driver, int status)
{
	uint32_t statuses = 0;

	for (uint32_t own = 1; own < 32; own++)
		if ((translate(driver, own) == status) != (status == IBV_WC_WR_FLUSH_ERR))
			statuses |= 1U << own;
	return statuses;
}

static void find_holders(GArray *holders, const struct driver *driver, bool receive)
{
	for (const struct status_place *place = driver->statuses; place->queues; place++) {
		uint32_t offset = place->offset;

		if (place->queues & (receive ? OF_RECEIVES : OF_SENDS) &&
		    (!place->type ||
		     kernel_layout__offset(driver->modules[0], place->type, place->path, &offset)))
			g_array_append_vals(
				holders,
				&(struct status_holder){ offset, place->function, place->argument },
				1);
	}
}

/* A compiler merges equal assignments into one instruction, and gives that the line of any. */
static void add_line(struct origin *origin, const struct setter *setter, const struct check *check,
		     const char *debug_dir)
{
	const struct check *test =
		check->callers->len ? check->callers->pdata[check->callers->len - 1] : check;
	check_auto *store = check__new();
	struct source_position place;

	store->frame = setter->place;
	if (debuginfo__add_lines(store, debug_dir))
		return;
	place = (struct source_position){ test->frame.function, test->file, test->line };
	for_each_element(const struct source_position, outer, test->inlined)
		if (place.function != store->frame.function)
			place = *outer;
	origin->line_of_test =
		setter->shared && (store->file != place.file || store->line < place.line ||
				   store->line > place.line + GUARDED_LINES);
	origin->file = origin->line_of_test ? place.file : store->file;
	origin->line = origin->line_of_test ? place.line : store->line;
}

/* What the peer refused, or left unanswered, has its cause at the peer. */
static bool is_local(int status)
{
	return status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_QP_OP_ERR ||
	       status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_LOC_ACCESS_ERR ||
	       status == IBV_WC_MW_BIND_ERR || status == IBV_WC_GENERAL_ERR;
}

static void blame_check(struct diagnosis *diagnosis, int status)
{
	struct cause *cause = &diagnosis->cause;

	if (!is_local(status) ||
	    (cause->certainty != CERTAINTY_UNKNOWN && !cause__is(cause, "local_error")))
		return;
	cause__clear(cause);
	cause->certainty = CERTAINTY_UNKNOWN;
	cause__set(cause, "check", "%s failed the request with %s because %s in %s",
		   diagnosis->origin->frame.function, constant_set__name(&wc_statuses, status),
		   diagnosis->check->text, diagnosis->check->frame.function);
}

int experiment__explain_status(struct recorder *recorder, const struct workload *workload,
			       const struct event *completion, const char *debug_dir)
{
	const struct notification *seen = event__notification(completion);
	const struct driver *driver = driver_of(completion);
	g_autoptr(GArray) holders = g_array_new(false, false, sizeof(struct status_holder));
	struct setter setter = { NULL, holders, statuses_behind(driver, seen->status) };
	check_query_auto query = { workload, .setter = &setter };
	struct diagnosis *diagnosis = event__diagnosis(completion);
	struct image *image;
	struct frame start;
	int err = kernel__image(driver->modules[0], &image);

	if (err)
		return err;
	setter.image = image;
	find_holders(holders, driver, seen->receive);
	if (!holders->len)
		return fail(-EOPNOTSUPP, "%s has no BTF to tell where it keeps that status",
			    driver->modules[0]);
	err = experiment__find_checks(recorder, &query, 1, debug_dir);
	if (err || !setter.function)
		return err ?: fail(-ENOENT, "%s", query.why_unknown);
	start = symbol__frame(setter.function, 0);
	origin__clear(&diagnosis->origin);
	diagnosis->origin = origin__new(ORIGIN_SEEN_IN_REPLAY, &start);
	origin__add_frame(diagnosis->origin, &start);
	diagnosis->check = g_steal_pointer(&query.check);
	diagnosis->why_unknown = g_steal_pointer(&query.why_unknown);
	if (!diagnosis->check)
		return 0;
	add_line(diagnosis->origin, &setter, diagnosis->check, debug_dir);
	blame_check(diagnosis, translate(driver, setter.status));
	return 0;
}
