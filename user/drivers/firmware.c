/* Looks a firmware's numbers up in its driver's tables. */
#include "drivers/firmware.h"

const char *firmware__command_name(const struct firmware *firmware, uint16_t opcode)
{
	const char *name = firmware ? constant_set__name(firmware->commands, opcode) : NULL;
	g_autofree char *number = name ? NULL : g_strdup_printf("0x%x", opcode);

	return name ?: g_intern_string(number);
}

struct firmware_status firmware__status(const struct firmware *firmware, uint8_t value)
{
	for (size_t i = 0; firmware && firmware->statuses[i].name; i++)
		if (firmware->statuses[i].value == value)
			return firmware->statuses[i];
	return (struct firmware_status){ value, firmware ? firmware->other_err : 0,
					 "unknown status" };
}
