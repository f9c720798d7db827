/* The table of architectures. */
#include "vm/arch.h"

#include <errno.h>
#include <glib.h>
#include <sys/utsname.h>

#include "util/error.h"

static const struct vm_arch arches[] = {
	{
		.name = "x86-64",
		.uname = "x86_64",
		.qemu = "qemu-system-x86_64",
		.board = "pc,i8042=off",
		.cpu = "max,la57=off",
		/* Emulation runs `rep movsb` a byte at a time. */
		.emulated_cpu = ",erms=off,fsrm=off",
		/*
		 * A busy host upsets the kernel's checks of its timers, and the fall-back clock is
		 * slow to read. memmap keeps memory back for the BARs of kernel/models.
		 */
		.kernel_arguments = "console=ttyS0 no_timer_check tsc=reliable memmap=6M$8M",
		/* Some virtual machines offer /dev/kvm without it, and a guest then hangs. */
		.kvm_support = "^flags.* (vmx|svm)( |$)",
		.has_card_models = true,
	},
	{
		.name = "arm64",
		.uname = "aarch64",
		.qemu = "qemu-system-aarch64",
		.board = "virt,gic-version=max",
		.cpu = "max",
		/* Pointers are still signed, with a cheap hash in place of the standard cipher. */
		.emulated_cpu = ",pauth-impdef=on,sve=off,sme=off",
		.kernel_arguments = "console=ttyAMA0",
		.kvm_support = "",
	},
};

int vm_arch__find(const char *name, const struct vm_arch **arch)
{
	struct utsname host;

	uname(&host);
	for (size_t i = 0; i < G_N_ELEMENTS(arches); i++) {
		*arch = &arches[i];
		if (!g_strcmp0(name, arches[i].name) ||
		    g_str_equal(name ?: host.machine, arches[i].uname))
			return 0;
	}
	if (!name)
		return fail(-EOPNOTSUPP, "the host must be x86-64 or arm64, not %s", host.machine);
	return fail(-EINVAL, "--arch takes x86-64 or arm64, not '%s'", name);
}

bool vm_arch__is_native(const struct vm_arch *arch)
{
	struct utsname host;

	return !uname(&host) && g_str_equal(host.machine, arch->uname);
}
