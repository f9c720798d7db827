// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Follows RDMA devices as a client of ib_core, holding no reference that would block a removal. */
#include <linux/module.h>
#include <linux/rculist.h>
#include <linux/slab.h>

#include "verbtrace.h"

struct wrapped_device {
	struct list_head list;
	struct rcu_head rcu;
	const struct ib_device *device;
	struct ib_device_ops originals;
};

static LIST_HEAD(wrapped_devices);
static DEFINE_SPINLOCK(wrapped_devices_lock);
static struct ib_client client;

const struct ib_device_ops *device__originals(const struct ib_device *device)
{
	struct wrapped_device *wrapped;

	list_for_each_entry_rcu(wrapped, &wrapped_devices, list)
		if (wrapped->device == device)
			return &wrapped->originals;
	return NULL;
}

static int add_device(struct ib_device *device)
{
	struct wrapped_device *wrapped = kzalloc(sizeof(*wrapped), GFP_KERNEL);

	if (!wrapped)
		return -ENOMEM;
	wrapped->device = device;
	wrapped->originals = device->ops;
	ib_set_client_data(device, &client, wrapped);

	spin_lock(&wrapped_devices_lock);
	list_add_rcu(&wrapped->list, &wrapped_devices);
	spin_unlock(&wrapped_devices_lock);
	/* Whoever sees a wrapper must find the originals. */
	smp_wmb();
	wrappers__install(device);
	return 0;
}

static void remove_device(struct ib_device *device, void *client_data)
{
	struct wrapped_device *wrapped = client_data;

	wrappers__remove(device, &wrapped->originals);
	/* Whoever misses the originals must find them back in the device. */
	smp_wmb();
	spin_lock(&wrapped_devices_lock);
	list_del_rcu(&wrapped->list);
	spin_unlock(&wrapped_devices_lock);
	kfree_rcu(wrapped, rcu);
}

static struct ib_client client = {
	.name = "verbtrace",
	.add = add_device,
	.remove = remove_device,
	.no_kverbs_req = true, /* efa and usnic serve user space alone */
};

static int __init verbtrace_init(void)
{
	int err = inside__register();

	if (err)
		return err;
	err = ib_register_client(&client);
	if (err)
		inside__unregister();
	return err;
}

static void __exit verbtrace_exit(void)
{
	inside__unregister();
	ib_unregister_client(&client);
	wrappers__drain();
}

module_init(verbtrace_init);
module_exit(verbtrace_exit);

MODULE_DESCRIPTION("Fault injection into RDMA driver operations, for verbtrace");
MODULE_LICENSE("Dual BSD/GPL");
MODULE_VERSION(INJECT_MODULE_VERSION);
