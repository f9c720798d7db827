/* The only code that knows a frame's keys in JSON. */
#include "model/frame.h"

#include "util/intern.h"
#include "util/json.h"

void frame__write(const struct frame *frame, json_t *json)
{
	json__put(json, "function", json__string(frame->function));
	json__put(json, "module", json__string(frame->module));
	json__put(json, "build_id", json__string(frame->build_id));
	if (!frame->symbol)
		return;
	json__put(json, "symbol", json__string(frame->symbol));
	if (frame->symbol_size)
		json__put(json, "symbol_size", json_integer(frame->symbol_size));
	json__put(json, "offset", json_integer(frame->offset));
	if (frame->ordinal)
		json__put(json, "namesakes_before", json_integer(frame->ordinal));
}

struct frame frame__read(const json_t *json)
{
	return (struct frame){
		.function = intern(json__text(json, "function", NULL)),
		.module = intern(json__text(json, "module", NULL)),
		.build_id = intern(json__text(json, "build_id", NULL)),
		.symbol = intern(json__text(json, "symbol", NULL)),
		.symbol_size = json__number(json, "symbol_size", 0),
		.offset = json__number(json, "offset", 0),
		.ordinal = json__number(json, "namesakes_before", 0),
	};
}
