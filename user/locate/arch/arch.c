/* The list of architectures. */
#include "locate/arch/arch.h"

#include <sys/utsname.h>

static const struct arch *const known[] = { &arch_x86_64, &arch_arm64 };

/* Its modules' symbols can still be read, which is enough for origins. */
static const struct arch other = {
	.name = "this architecture",
	.imports_start = 0xffffffff90000000,
	.sections_start = 0xffffffffb0000000,
};

const struct arch *arch__of_elf(int machine)
{
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		if (known[i]->elf_machine == machine)
			return known[i];
	return &other;
}

const struct arch *arch__of_host(void)
{
	struct utsname host;

	uname(&host);
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		if (g_str_equal(known[i]->name, host.machine))
			return known[i];
	return &other;
}
