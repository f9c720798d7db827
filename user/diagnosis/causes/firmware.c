/* Says that the firmware refused a call, and gives no meaning to its syndrome. */
#include "diagnosis/causes/firmware.h"

#include "recording/decode/remarks.h"

void cause__blame_firmware(struct cause *cause, const struct event *call, bool played_back)
{
	cause_auto blame = { .certainty = CERTAINTY_OBSERVED };
	struct firmware_answer answer;
	g_autofree char *text = NULL;

	if (!event__firmware(call, &answer))
		return;
	text = firmware_answer__text(&answer);
	cause__set(&blame, "firmware_refusal",
		   "the driver accepted the request and the firmware refused it (%s)", text);
	if (cause->fix.verified && played_back) {
		cause__advise(
			&blame,
			"%s; but this model plays back recorded refusals and accepts the rest, so the card may refuse that too",
			cause->fix.text);
	} else if (cause->fix.verified) {
		cause__append(&blame, "; %s", cause->text);
		cause__advise(&blame, "%s", cause->fix.text);
	} else if (answer.refusal.syndrome) {
		cause__advise(
			&blame,
			"give the command, the syndrome and the firmware's version to the card's vendor, who does not publish what syndromes mean");
	}
	blame.fix.verified = cause->fix.verified;
	cause__copy(cause, &blame);
}
