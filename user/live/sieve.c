/* Tells the kernel which successful calls a filter hides, and no line that it shows depends on. */
#include <string.h>

#include "drivers/driver.h"
#include "live/instruments.h"
#include "live_records.h"
#include "recording/host/host.h"
#include "util/json.h"

G_STATIC_ASSERT(OBJECT_KIND_COUNT <= SIEVE_KINDS);

struct sieve_instrument {
	struct instrument instrument;
	struct viewer *viewer;
	const struct filter *filter;
	bool driver_hooks;
	struct capture *capture;
	struct sieve *sieve;
};

/* Whether the filter may show a success of @verb, however quick. */
static bool is_wanted(const struct filter *filter, const struct verb *verb)
{
	return !filter->failed && !filter->slower_ns && filter__has_verb(filter, verb->name);
}

/* Whether the line of some wanted verb names an object of this kind. */
static bool is_named(const struct filter *filter, enum object_kind kind)
{
	for_each_verb(verb) {
		if (!is_wanted(filter, verb))
			continue;
		if (verb__creates(verb) == kind)
			return true;
		for_each_field(field, verb->args)
			if (field->object == kind)
				return true;
	}
	return false;
}

/* A query may show that less was granted than its object's creation had asked. */
static bool may_show_shortfall(const struct verb *verb)
{
	return verb->flags & VERB_QUERY && verb->args &&
	       (verb->args->object == OBJECT_QP || verb->args->object == OBJECT_SRQ);
}

struct sieve_rule sieve__rule(const struct filter *filter, const struct verb *verb, bool polls_qps)
{
	enum object_kind kind = verb__creates(verb) ?:
					verb->args  ? verb->args->object :
						      OBJECT_NONE;
	struct sieve_rule rule = { SIEVE_USES, kind, !is_wanted(filter, verb) };

	if ((verb->flags & (VERB_QUERY | VERB_DATA_PATH) && !may_show_shortfall(verb)) ||
	    verb->forms->route == ROUTE_MMAP)
		return (struct sieve_rule){ SIEVE_NO_EFFECT, OBJECT_NONE, rule.unwanted };
	if (!kind || verb->flags & VERB_CM)
		return (struct sieve_rule){ SIEVE_KEEP };
	if (verb__creates(verb))
		rule.effect = SIEVE_CREATES;
	else if (verb->flags & VERB_DESTROYS)
		rule.effect = SIEVE_DESTROYS;
	rule.unwanted &= !is_named(filter, kind) && !(polls_qps && kind == OBJECT_QP);
	return rule;
}

/* A card's QPs are polled for errors, so each must be known. Its firmware costs far more anyway. */
static bool must_poll_qps(const struct sieve_instrument *self)
{
	struct network *local = host__read_devices();
	bool hardware = !self->driver_hooks;

	for_each_item(device, local->devices)
		hardware |= !driver__of(device)->software;
	network__free(local);
	return hardware;
}

static uint32_t place_of(const struct encoding *encoding)
{
	if (encoding->route == ROUTE_MMAP)
		return SIEVE_PLACE_OF_MMAP;
	if (encoding->route == ROUTE_WRITE)
		return sieve__place_of_write(encoding->command);
	return encoding->route == ROUTE_IOCTL ? sieve__place_of_method(encoding->command) : 0;
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct sieve_instrument *self = (struct sieve_instrument *)instrument;
	bool polls_qps = must_poll_qps(self);

	self->capture = capture;
	self->sieve = capture__sieve(capture);
	for_each_verb(verb)
		for (enum form form = 0; form < FORM_COUNT; form++)
			if (place_of(&verb->forms[form]))
				self->sieve->rules[place_of(&verb->forms[form])] =
					sieve__rule(self->filter, verb, polls_qps);
	self->sieve->slower_ns = self->filter->failed ? 0 : self->filter->slower_ns;
	self->sieve->on = true;
	return 0;
}

static void disarm(struct instrument *instrument)
{
	memset(((struct sieve_instrument *)instrument)->sieve, 0, sizeof(struct sieve));
}

static void meet_file(struct sieve_instrument *self, const struct ring_file *record)
{
	const char *device = capture__file_device(self->capture, record->file);

	if (device && !filter__has_device(self->filter, device))
		self->sieve->muted_files[record->file % SIEVE_MUTES] = record->file;
}

/* A thread that moves to another cgroup is met again. */
static void meet_thread(struct sieve_instrument *self, const struct ring_thread *record)
{
	const char *cgroup = capture__process(self->capture, record->header.tid)->cgroup;

	if (!cgroup || filter__has_cgroup(self->filter, cgroup))
		return;
	self->sieve->muted_cgroups[record->cgroup_id % SIEVE_MUTES] = record->cgroup_id;
	self->sieve->mutes_cgroups = true;
}

static void pass_on(struct sieve_instrument *self, const struct ring_unseen *unseen)
{
	json_auto_t *json = json_pack("{sI sI}", "file", (json_int_t)unseen->file, "object_kind",
				      (json_int_t)unseen->kind);

	self->viewer->take(self->viewer, &(struct record){ .type = RECORD_UNSEEN, .json = json });
}

static void on_record(struct instrument *instrument, const void *record, size_t size G_GNUC_UNUSED)
{
	struct sieve_instrument *self = (struct sieve_instrument *)instrument;
	const struct ring_header *header = record;

	if (header->type == RING_FILE)
		meet_file(self, record);
	else if (header->type == RING_THREAD)
		meet_thread(self, record);
	else if (header->type == RING_UNSEEN)
		pass_on(self, record);
}

struct instrument *sieve__new(struct viewer *viewer, const struct filter *filter, bool driver_hooks)
{
	struct sieve_instrument self = { { .arm = arm, .on_record = on_record, .disarm = disarm },
					 viewer,
					 filter,
					 driver_hooks };

	return g_memdup2(&self, sizeof(self));
}
