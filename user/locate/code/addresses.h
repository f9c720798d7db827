/* Puts together the addresses that code builds from parts. */
#pragma once

#include "locate/code/code.h"

/* Leaves no OP_PAGE in @code, and makes absolute the operands that are based on one. */
void code__join_addresses(struct code *code);
