/* Says that the firmware refused a call, and gives no meaning to its syndrome. */
#include "diagnosis/causes/firmware.h"

#include "recording/decode/remarks.h"

void cause__blame_firmware(struct cause *cause, const struct event *call)
{
	const struct device *device = host__device(call->host, call->device);
	cause_auto blame = { .certainty = CERTAINTY_OBSERVED };
	struct firmware_answer answer;
	g_autofree char *text = NULL;

	if (!event__refused_by_firmware(call) || !event__firmware(call, &answer))
		return;
	text = firmware_answer__text(&answer);
	cause__set(&blame, "firmware_refusal",
		   "the driver accepted the request and the firmware refused it (%s)", text);
	if (cause->fix.verified) {
		cause__append(&blame, "; %s", cause->text);
		blame.fix = (struct fix){ g_steal_pointer(&cause->fix.text), true };
	} else if (answer.refusal.syndrome) {
		cause__advise(
			&blame,
			"give the command, the syndrome and the firmware's version to the card's vendor, who does not publish what syndromes mean");
	}
	if (device && !g_strcmp0(device->board_id, FIRMWARE_PLAYBACK_BOARD))
		cause__append(
			&blame,
			". This model plays a recording's refusals back, so a change that it accepts may still fail on the card");
	cause__copy(cause, &blame);
}
