/* The instrument that puts together the watchers of failures with no failing system call. */
#include "capture/silent.h"

#include "capture/library.h"
#include "util/error.h"
#include "util/json.h"

struct silent {
	struct instrument instrument;
	struct silent_options options;
	struct owners *owners;
	struct completion_hooks *hooks;
	struct signs *signs;
	struct library_probes *library;
};

static struct silent *silent_of(struct instrument *instrument)
{
	return (struct silent *)instrument;
}

static int arm_library(struct silent *silent, struct capture *capture)
{
	const struct library_surroundings around = { capture, silent->owners, silent->signs,
						     silent->hooks };
	const struct site_choice choice = {
		.status_str = silent->options.no_driver_hooks ||
			      owners__count_devices(silent->owners, DRIVER_HARDWARE, NULL),
		.refusals = silent->options.library,
		.data_path = silent->options.data_path,
	};
	bool asked = choice.refusals || choice.data_path;
	int err;

	if (!asked && !choice.status_str)
		return 0;
	if (choice.data_path)
		notice("--data-path traps into the kernel at every post and poll, in every process "
		       "that uses the provider: expect microseconds more for each, and changed timing");
	err = library_probes__arm(&silent->library, &choice, &around);
	if (err && !asked)
		notice("calls of ibv_wc_status_str are not recorded: %s", error__text());
	return asked ? err : 0;
}

static void disarm(struct instrument *instrument)
{
	struct silent *silent = silent_of(instrument);

	g_clear_pointer(&silent->library, library_probes__disarm);
	g_clear_pointer(&silent->signs, signs__finish);
	g_clear_pointer(&silent->hooks, completion_hooks__disarm);
	g_clear_pointer(&silent->owners, owners__free);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct silent *silent = silent_of(instrument);
	int err;

	silent->owners = owners__new(capture);
	silent->hooks =
		completion_hooks__arm(capture, silent->owners, !silent->options.no_driver_hooks);
	silent->signs = signs__new(capture, silent->owners, silent->hooks);
	if (silent->options.pid || silent->options.all)
		owners__adopt(silent->owners, silent->options.pid);
	err = arm_library(silent, capture);
	if (err)
		disarm(instrument);
	return err;
}

static void on_record(struct instrument *instrument, const void *record, size_t size)
{
	struct silent *silent = silent_of(instrument);

	(void)size;
	if (silent->hooks)
		completion_hooks__on_record(silent->hooks, record);
	if (silent->library)
		library_probes__on_record(silent->library, record);
}

static void on_call(struct instrument *instrument, struct record *call, uint32_t kernel_tid)
{
	struct silent *silent = silent_of(instrument);

	owners__on_call(silent->owners, call);
	if (silent->library)
		library_probes__on_call(silent->library, call, kernel_tid);
}

/* An injector records the QPs that it breaks. */
static void on_event(struct instrument *instrument, const json_t *event)
{
	struct owned_qp *qp = NULL;

	if (json__flag(event, "injected") && json__is_text(event, "kind", "qp_error"))
		qp = owners__qp(silent_of(instrument)->owners, json__text(event, "device", NULL),
				json__number(event, "qp_num", 0));
	if (qp)
		qp->reported = true;
}

static void on_idle(struct instrument *instrument)
{
	signs__poll(silent_of(instrument)->signs);
}

static void on_module(struct instrument *instrument, const char *name)
{
	struct silent *silent = silent_of(instrument);

	if (silent->hooks)
		completion_hooks__on_module(silent->hooks, name);
}

struct silent *silent__new(const struct silent_options *options, GPtrArray *instruments)
{
	struct silent *silent = g_new0(struct silent, 1);

	silent->instrument = (struct instrument){
		.arm = arm,
		.on_record = on_record,
		.on_call = on_call,
		.on_event = on_event,
		.on_idle = on_idle,
		.on_module = on_module,
		.disarm = disarm,
	};
	silent->options = *options;
	g_ptr_array_add(instruments, &silent->instrument);
	return silent;
}

void silent__free(struct silent *silent)
{
	g_free(silent);
}
