/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A PCI bus with one card, whose configuration space is an array and whose BARs are plain memory.
 */
#ifndef MODELS_BUS_H
#define MODELS_BUS_H

#include <linux/pci.h>

struct function;

/* Describes function @number, 0 or 1, of the card. It appears at bus__start(). */
struct function *bus__add_function(unsigned int number, u16 vendor, u16 device, u32 class);

/* Sets a register of @size bytes, and which of its bits a driver can change. */
void function__set(struct function *function, int where, int size, u32 value, u32 writable);

/*
 * Gives the function a zeroed BAR, and returns its address, or 0 after saying what is wrong.
 * @size is a power of two, and no larger than that of the BAR added before.
 */
phys_addr_t function__add_bar(struct function *function, int bar, u32 size);

/* Shows the card to the PCI core, with the model's own @driver for it unless that is NULL. */
int bus__start(struct pci_driver *driver);
void bus__stop(void);

#endif
