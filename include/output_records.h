/* What bpf/output.bpf.c tells of the text that a command writes to its stdout and stderr. */
#pragma once

#include "records.h"

#define RING_OUTPUT 90
#define OUTPUT_STREAMS 2
#define OUTPUT_PIECE_BYTES 4096

/* The record ends with the text. */
struct ring_output {
	struct ring_header header;
	__u32 stream; /* 0 for stdout and 1 for stderr */
	__u32 gaps; /* how many writes to it have been cut short or dropped so far */
	char text[OUTPUT_PIECE_BYTES];
};
