// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A ConnectX-3 as the stock mlx4_core meets it: a PCI function with MSI-X and SR-IOV, and a command
 * register. The register is plain memory, so a thread polls it.
 */
#include <linux/hrtimer.h>
#include <linux/irq.h>
#include <linux/irq_work.h>
#include <linux/kthread.h>
#include <linux/module.h>

#include "bus.h"
#include "mlx4.h"

#define VF_DEVICE_ID 0x1004
#define CLASS_INFINIBAND 0x020700
#define VECTORS 128

/* Places in configuration space. */
#define EXPRESS_AT 0x60
#define MSIX_AT 0x9c
#define SRIOV_AT 0x100

/* Places in BAR 0. */
#define MSIX_TABLE_AT 0x7c000
#define MSIX_PENDING_AT 0x7d000
#define COMMAND_AT 0x80680
#define RESET_AT 0xf0010

/* The command register, and the bits of its control word. */
#define COMMAND_INPUT (COMMAND_AT + 0x00)
#define COMMAND_MODIFIER (COMMAND_AT + 0x08)
#define COMMAND_OUTPUT (COMMAND_AT + 0x0c)
#define COMMAND_TOKEN (COMMAND_AT + 0x14)
#define COMMAND_CONTROL (COMMAND_AT + 0x18)
#define CONTROL_GO BIT(23)
#define CONTROL_EVENT BIT(22)
#define CONTROL_TOGGLE BIT(21)

/* Commands come in bursts, and each look at the register costs an emulated guest dearly. */
#define BUSY_POLLS 100
#define BUSY_PAUSE_US 100
#define IDLE_PAUSE_US 4000

static void __iomem *registers;
static struct task_struct *firmware_thread;
static int pending_irq;

static void model_interrupt(struct irq_work *work)
{
	generic_handle_irq(pending_irq);
}

static struct irq_work interrupt_work = IRQ_WORK_INIT_HARD(model_interrupt);

static void raise_vector(int vector)
{
	struct pci_dev *card = pci_get_device(PCI_VENDOR_ID_MELLANOX, MLX4_DEVICE_ID, NULL);

	pending_irq = card ? pci_irq_vector(card, vector) : -ENODEV;
	pci_dev_put(card);
	if (pending_irq <= 0)
		return;
	irq_work_queue(&interrupt_work);
	irq_work_sync(&interrupt_work);
}

static u64 read_pair(int at)
{
	return (u64)ioread32be(registers + at) << 32 | ioread32be(registers + at + 4);
}

static void serve_command(u32 control)
{
	struct command command = {
		.opcode = control & 0xfff,
		.variant = control >> 12 & 0xf,
		.modifier = ioread32be(registers + COMMAND_MODIFIER),
		.input = read_pair(COMMAND_INPUT),
		.output = read_pair(COMMAND_OUTPUT),
	};
	u16 token = ioread32be(registers + COMMAND_TOKEN) >> 16;
	enum status status = firmware__execute(&command);
	int vector;

	iowrite32be(upper_32_bits(command.output), registers + COMMAND_OUTPUT);
	iowrite32be(lower_32_bits(command.output), registers + COMMAND_OUTPUT + 4);
	iowrite32be(status << 24 | (control & CONTROL_TOGGLE), registers + COMMAND_CONTROL);
	if (!(control & CONTROL_EVENT))
		return;
	vector = queue__complete_command(token, status, command.output);
	if (vector >= 0)
		raise_vector(vector);
}

/* Returns whether the driver had asked for something. */
static bool serve_registers(void)
{
	u32 control = ioread32be(registers + COMMAND_CONTROL);

	if (ioread32(registers + RESET_AT)) {
		firmware__reset();
		iowrite32(0, registers + COMMAND_CONTROL);
		iowrite32(0, registers + RESET_AT);
	} else if (control & CONTROL_GO) {
		serve_command(control);
	} else {
		return false;
	}
	return true;
}

static int model_firmware(void *unused)
{
	for (int polls = 0; !kthread_should_stop();) {
		ktime_t pause;

		polls = serve_registers() ? 0 : min(polls + 1, BUSY_POLLS);
		pause = (polls < BUSY_POLLS ? BUSY_PAUSE_US : IDLE_PAUSE_US) * NSEC_PER_USEC;
		set_current_state(TASK_IDLE);
		schedule_hrtimeout(&pause, HRTIMER_MODE_REL);
	}
	firmware__reset();
	return 0;
}

static void add_interrupts(struct function *card)
{
	function__set(card, PCI_STATUS, 2, PCI_STATUS_CAP_LIST, 0);
	function__set(card, PCI_CAPABILITY_LIST, 1, EXPRESS_AT, 0);
	function__set(card, EXPRESS_AT, 2, MSIX_AT << 8 | PCI_CAP_ID_EXP, 0);
	function__set(card, EXPRESS_AT + PCI_EXP_FLAGS, 2, 2, 0);
	function__set(card, MSIX_AT, 2, PCI_CAP_ID_MSIX, 0);
	function__set(card, MSIX_AT + PCI_MSIX_FLAGS, 2, VECTORS - 1,
		      PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL);
	function__set(card, MSIX_AT + PCI_MSIX_TABLE, 4, MSIX_TABLE_AT, 0);
	function__set(card, MSIX_AT + PCI_MSIX_PBA, 4, MSIX_PENDING_AT, 0);
}

/* The VF has no BARs, so mlx4_core gives it up. The card is a master of VFs all the same. */
static void add_virtual_function(struct function *card)
{
	function__set(card, SRIOV_AT, 4, 1 << 16 | PCI_EXT_CAP_ID_SRIOV, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_CTRL, 2, 0,
		      PCI_SRIOV_CTRL_VFE | PCI_SRIOV_CTRL_MSE | PCI_SRIOV_CTRL_ARI);
	function__set(card, SRIOV_AT + PCI_SRIOV_INITIAL_VF, 2, 1, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_TOTAL_VF, 2, 1, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_NUM_VF, 2, 0, U16_MAX);
	function__set(card, SRIOV_AT + PCI_SRIOV_VF_OFFSET, 2, 1, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_VF_STRIDE, 2, 1, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_VF_DID, 2, VF_DEVICE_ID, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_SUP_PGSIZE, 4, 1, 0);
	function__set(card, SRIOV_AT + PCI_SRIOV_SYS_PGSIZE, 4, 1, U32_MAX);
	bus__add_function(1, U16_MAX, U16_MAX, CLASS_INFINIBAND);
}

static int __init model_init(void)
{
	struct function *card =
		bus__add_function(0, PCI_VENDOR_ID_MELLANOX, MLX4_DEVICE_ID, CLASS_INFINIBAND);
	phys_addr_t doorbells = function__add_bar(card, 2, 1 << LOG_DOORBELL_BYTES);
	phys_addr_t address = doorbells ? function__add_bar(card, 0, REGISTER_BYTES) : 0;
	int err;

	registers = address ? ioremap(address, REGISTER_BYTES) : NULL;
	if (!registers)
		return -ENODEV;
	add_interrupts(card);
	add_virtual_function(card);

	firmware_thread = kthread_run(model_firmware, NULL, KBUILD_MODNAME);
	err = PTR_ERR_OR_ZERO(firmware_thread) ?: bus__start(NULL);
	if (err && !IS_ERR(firmware_thread))
		kthread_stop(firmware_thread);
	if (err)
		iounmap(registers);
	return err;
}

static void __exit model_exit(void)
{
	bus__stop();
	kthread_stop(firmware_thread);
	iounmap(registers);
}

module_init(model_init);
module_exit(model_exit);
MODULE_LICENSE("Dual BSD/GPL");
MODULE_DESCRIPTION("A model of a ConnectX-3's firmware under the stock mlx4_core");
