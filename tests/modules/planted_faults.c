// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Faulty and sound error paths for a copy of rxe. Its parameter "planted" chooses among them. */
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

#include "planted_faults.h"

#define BUFFERS 4

unsigned int planted;
module_param(planted, uint, 0644);

static noinline int leaks_pages(void)
{
	unsigned long pages = __get_free_pages(GFP_KERNEL, 1);
	void *table = pages ? vzalloc(100000) : NULL;

	if (!table)
		return -ENOMEM;
	vfree(table);
	free_pages(pages, 1);
	return 0;
}

static noinline int unwinds_too_little(void)
{
	void *buffers[BUFFERS];
	int i, count;

	for (count = 0; count < BUFFERS; count++) {
		buffers[count] = kvzalloc(200 + planted, GFP_KERNEL);
		if (!buffers[count])
			break;
	}
	for (i = count < BUFFERS ? 1 : 0; i < count; i++)
		kvfree(buffers[i]);
	return count < BUFFERS ? -ENOMEM : 0;
}

static noinline int gives_wrong_errno(void)
{
	void *memory = kzalloc(24, GFP_KERNEL);

	kfree(memory);
	return memory ? 0 : -EINVAL;
}

struct late {
	struct delayed_work work;
	struct rcu_head rcu;
};

static void free_late(struct work_struct *work)
{
	struct late *late = container_of(work, struct late, work.work);

	kfree_rcu(late, rcu);
}

/* Each of these leaves memory behind, and none is a leak. */
static noinline int keeps_and_defers(void)
{
	static void *first_use, *latest;
	struct late *late = kzalloc(sizeof(*late), GFP_KERNEL | __GFP_NOFAIL);

	INIT_DELAYED_WORK(&late->work, free_late);
	schedule_delayed_work(&late->work, HZ / 2);
	first_use = first_use ?: kzalloc(32, GFP_KERNEL);
	kfree(latest);
	latest = kzalloc(64, GFP_KERNEL);
	return 0;
}

static noinline int meets_the_worst(void)
{
	DECLARE_COMPLETION_ONSTACK(never);
	int *memory = kzalloc(sizeof(*memory), GFP_KERNEL);

	if (!memory && (planted & PLANTED_HANG))
		wait_for_completion(&never);
	if (!memory && (planted & PLANTED_PANIC))
		panic("planted");
	if (memory || (planted & PLANTED_OOPS))
		WRITE_ONCE(*memory, 1);
	kfree(memory);
	return 0;
}

int planted_alloc_pd(void)
{
	if (planted & PLANTED_UNWINDING)
		return leaks_pages() ?: unwinds_too_little() ?: gives_wrong_errno();
	if (planted & PLANTED_SOUND)
		return keeps_and_defers();
	return planted & (PLANTED_OOPS | PLANTED_HANG | PLANTED_PANIC) ? meets_the_worst() : 0;
}
