// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* INSIDE_DEVICE: the probes for faults inside a verb last as long as it is open. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "verbtrace.h"

/* Frees are watched first and last, so that no block's is missed. */
static const struct {
	int (*start)(void);
	void (*stop)(void);
} parts[] = {
	{ blocks__start, blocks__stop },
	{ frees__probe, frees__unprobe },
	{ allocators__probe, allocators__unprobe },
	{ mlx5__probe, mlx5__unprobe },
};

static atomic_t is_open;

static void stop_parts(size_t count)
{
	while (count--)
		parts[count].stop();
	atomic_set_release(&is_open, false);
}

static int inside_open(struct inode *inode, struct file *file)
{
	size_t i;

	/* The stand-ins and the tracepoints' handlers do not have the exact types. */
	if (IS_ENABLED(CONFIG_CFI_CLANG) || IS_ENABLED(CONFIG_CFI))
		return -EOPNOTSUPP;
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (atomic_xchg(&is_open, true))
		return -EBUSY;
	for (i = 0; i < ARRAY_SIZE(parts); i++) {
		int err = parts[i].start();

		if (err) {
			stop_parts(i);
			return err;
		}
	}
	return 0;
}

static int inside_release(struct inode *inode, struct file *file)
{
	stop_parts(ARRAY_SIZE(parts));
	return 0;
}

static int get_site(struct inside_site __user *user)
{
	struct inside_site *site = kzalloc(sizeof(*site), GFP_KERNEL);
	int err;

	if (!site)
		return -ENOMEM;
	err = get_user(site->number, &user->number) ?: blocks__describe_site(site);
	if (!err && copy_to_user(user, site, sizeof(*site)))
		err = -EFAULT;
	kfree(site);
	return err;
}

static int get_blocks(struct inside_blocks __user *user)
{
	struct inside_block one, *list = NULL;
	struct inside_blocks request;
	int err = 0;

	if (copy_from_user(&request, user, sizeof(request)))
		return -EFAULT;
	request.count = blocks__list(&one, 1, request.since);
	if (request.count) {
		rcu_barrier();
		request.count = blocks__list(&one, 1, request.since);
	}
	if (request.count) {
		list = vmalloc(INSIDE_MAX_BLOCKS * sizeof(*list));
		if (!list)
			return -ENOMEM;
		request.count = blocks__list(list, INSIDE_MAX_BLOCKS, request.since);
	}
	request.missed = blocks__missed();
	if (copy_to_user(u64_to_user_ptr(request.address), list, request.count * sizeof(*list)) ||
	    copy_to_user(user, &request, sizeof(request)))
		err = -EFAULT;
	vfree(list);
	return err;
}

static long inside_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	switch (command) {
	case INSIDE_GET_SITE:
		return get_site((void __user *)argument);
	case INSIDE_GET_BLOCKS:
		return get_blocks((void __user *)argument);
	default:
		return -ENOTTY;
	}
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = inside_open,
	.release = inside_release,
	.unlocked_ioctl = inside_ioctl,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = INSIDE_DEVICE,
	.fops = &operations,
	.mode = 0600,
};

int inside__register(void)
{
	return misc_register(&device);
}

void inside__unregister(void)
{
	misc_deregister(&device);
}
