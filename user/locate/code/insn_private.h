/* What an instruction set's file provides besides insn__abi() and insn__holds(). */
#pragma once

#include "locate/code/insn.h"

/* Appends the struct insn of one @part of a function. Returns whether it has the tracer's hook. */
bool insn__decode(const struct symbol *part, const uint8_t *bytes, GArray *insns);
