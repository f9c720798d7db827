/* What the two halves of arm64 share: arm64.c has its conventions, arm64_decode.c its instructions.
 */
#pragma once

#include "locate/arch/arch.h"

/* clang-format off */
enum { X9 = 9, FRAME = 29, LINK = 30, SP = 31 };
/* clang-format on */

#define INSN_BYTES 4

void arm64__decode(const uint8_t *bytes, size_t size, uint64_t start, GArray *insns);

/* @flags is PSTATE, which has N, Z, C and V in bits 31 to 28. */
bool arm64__holds(enum condition condition, uint64_t flags);
