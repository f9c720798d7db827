// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Registers a PCI root bus in a domain of its own, so that a driver and sysfs see a real function.
 * The kernel lets no driver claim or map System RAM, so BARs lie in memory that the guest's command
 * line keeps back.
 */
#define pr_fmt(format) KBUILD_MODNAME ": " format

#include "bus.h"

#include <linux/io.h>
#include <linux/sizes.h>

/* As memmap= in user/vm/qemu.c has it. */
#define RESERVED_START (8 * SZ_1M)
#define RESERVED_BYTES (6 * SZ_1M)

#define DOMAIN 0x10
#define FUNCTIONS 2
#define CONFIG_BYTES 4096

struct function {
	bool present;
	u8 config[CONFIG_BYTES];
	u8 writable[CONFIG_BYTES];
};

static struct function functions[FUNCTIONS];
static struct resource window = DEFINE_RES_MEM_NAMED(RESERVED_START, 0, KBUILD_MODNAME);
static struct resource bus_numbers = { .flags = IORESOURCE_BUS };
static struct pci_sysdata sysdata = { .domain = DOMAIN, .node = NUMA_NO_NODE };
static struct pci_bus *root_bus;
static struct pci_driver *own_driver;

void function__set(struct function *function, int where, int size, u32 value, u32 writable)
{
	memcpy(function->config + where, &value, size);
	memcpy(function->writable + where, &writable, size);
}

struct function *bus__add_function(unsigned int number, u16 vendor, u16 device, u32 class)
{
	struct function *function = &functions[number];

	function->present = true;
	function__set(function, PCI_VENDOR_ID, 2, vendor, 0);
	function__set(function, PCI_DEVICE_ID, 2, device, 0);
	function__set(function, PCI_COMMAND, 2, 0,
		      PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER | PCI_COMMAND_INTX_DISABLE);
	function__set(function, PCI_CLASS_REVISION, 4, class << 8, 0);
	return function;
}

phys_addr_t function__add_bar(struct function *function, int bar, u32 size)
{
	phys_addr_t address = window.end + 1;
	void __iomem *memory;

	if (region_intersects(RESERVED_START, RESERVED_BYTES, IORESOURCE_SYSTEM_RAM,
			      IORES_DESC_NONE) != REGION_DISJOINT) {
		pr_err("no memory is reserved for BARs: this is for guests of verbtrace-vm only\n");
		return 0;
	}
	/* A window as large as the reserved range would become its parent, and so be full. */
	if (WARN_ON(!IS_ALIGNED(address, size) ||
		    address + size >= RESERVED_START + RESERVED_BYTES))
		return 0;
	memory = ioremap(address, size);
	if (!memory)
		return 0;
	memset_io(memory, 0, size);
	iounmap(memory);

	window.end = address + size - 1;
	function__set(function, PCI_BASE_ADDRESS_0 + 4 * bar, 4, address, ~(size - 1));
	return address;
}

static struct function *function_at(unsigned int devfn)
{
	return devfn < FUNCTIONS && functions[devfn].present ? &functions[devfn] : NULL;
}

static int model_read_config(struct pci_bus *bus, unsigned int devfn, int where, int size,
			     u32 *value)
{
	struct function *function = function_at(devfn);

	*value = function ? 0 : U32_MAX;
	if (!function)
		return PCIBIOS_DEVICE_NOT_FOUND;
	memcpy(value, function->config + where, size);
	return PCIBIOS_SUCCESSFUL;
}

static int model_write_config(struct pci_bus *bus, unsigned int devfn, int where, int size,
			      u32 value)
{
	struct function *function = function_at(devfn);

	if (!function)
		return PCIBIOS_DEVICE_NOT_FOUND;
	for (int at = where; at < where + size; at++, value >>= 8) {
		function->config[at] &= ~function->writable[at];
		function->config[at] |= value & function->writable[at];
	}
	return PCIBIOS_SUCCESSFUL;
}

static struct pci_ops config_ops = { .read = model_read_config, .write = model_write_config };

static int add_root_bus(void)
{
	int err = insert_resource(&iomem_resource, &window);
	LIST_HEAD(resources);

	if (err)
		return err;
	pci_add_resource(&resources, &window);
	pci_add_resource(&resources, &bus_numbers);

	pci_lock_rescan_remove();
	root_bus = pci_scan_root_bus(NULL, 0, &config_ops, &sysdata, &resources);
	if (root_bus)
		pci_bus_claim_resources(root_bus);
	pci_unlock_rescan_remove();
	if (!root_bus) {
		pci_free_resource_list(&resources);
		remove_resource(&window);
		return -ENODEV;
	}
	pci_bus_add_devices(root_bus);
	return 0;
}

int bus__start(struct pci_driver *driver)
{
	int err = driver ? pci_register_driver(driver) : 0;

	if (err)
		return err;
	own_driver = driver;
	err = add_root_bus();
	if (err && driver)
		pci_unregister_driver(driver);
	return err;
}

void bus__stop(void)
{
	struct pci_dev *card = pci_get_slot(root_bus, 0);

	/* The driver removes its VFs, which may take the lock below. */
	if (card)
		device_release_driver(&card->dev);
	pci_dev_put(card);

	pci_lock_rescan_remove();
	pci_stop_root_bus(root_bus);
	pci_remove_root_bus(root_bus);
	pci_unlock_rescan_remove();
	remove_resource(&window);
	if (own_driver)
		pci_unregister_driver(own_driver);
}
