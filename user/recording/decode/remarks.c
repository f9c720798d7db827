/* Reads a firmware's refusal and the kernel's lines from an event's notes. */
#include "recording/decode/remarks.h"

#include <errno.h>
#include <string.h>

#include "drivers/driver.h"
#include "util/json.h"

const char *event__log_line(const struct event *event, size_t index)
{
	return json_string_value(json_array_get(json__at(event->notes, "kernel_log"), index));
}

/* A kernel that has no tracepoint for refusals may have passed this one on, or logged it. */
static bool find_refusal(const struct event *call, const struct firmware *firmware,
			 struct firmware_refusal *refusal)
{
	const struct raw_part *passed = wire__part(&call->call, PART_FIRMWARE, DIRECTION_OUT);
	const json_t *noted = json__at(call->notes, "firmware");

	*refusal = (struct firmware_refusal){ json__number(noted, "opcode", 0),
					      json__number(noted, "status", 0),
					      json__number(noted, "syndrome", 0) };
	if (!refusal->status && passed && passed->kept == sizeof(*refusal))
		memcpy(refusal, passed->data, sizeof(*refusal));
	for (size_t i = 0; firmware && !refusal->status && event__log_line(call, i); i++)
		firmware->read_log_line(event__log_line(call, i), refusal);
	return refusal->status;
}

bool event__firmware(const struct event *call, struct firmware_answer *answer)
{
	const struct device *device;
	const struct firmware *firmware;

	if (call->kind != EVENT_CALL || (!call->notes && !call->call.err))
		return false;
	device = host__device(call->host, call->device);
	firmware = driver__of(device)->firmware;
	if (!find_refusal(call, firmware, &answer->refusal))
		return false;
	answer->command = firmware__command_name(firmware, answer->refusal.opcode);
	answer->status = firmware__status(firmware, answer->refusal.status);
	answer->version = device ? device->firmware_version : NULL;
	return true;
}

/* A call that hands the firmware's own answer to the program fails with EREMOTEIO. */
bool event__refused_by_firmware(const struct event *call)
{
	struct firmware_answer answer;

	return call->call.err && !event__is_injected(call) && event__firmware(call, &answer) &&
	       (call->call.err == answer.status.err || call->call.err == EREMOTEIO);
}

char *firmware_answer__text(const struct firmware_answer *answer)
{
	g_autofree char *syndrome = g_strdup_printf(", syndrome 0x%x", answer->refusal.syndrome);

	return g_strdup_printf("%s: %s (0x%x)%s", answer->command, answer->status.name,
			       answer->refusal.status, answer->refusal.syndrome ? syndrome : "");
}

void firmware_answer__write(const struct firmware_answer *answer, json_t *json)
{
	json__put(json, "firmware",
		  json_pack("{ss si si sI}", "command", answer->command, "opcode",
			    answer->refusal.opcode, "status", answer->refusal.status, "syndrome",
			    (json_int_t)answer->refusal.syndrome));
	json__put(json, "firmware_version", json__string(answer->version));
}
