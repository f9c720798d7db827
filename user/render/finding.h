/* The rows that only a finding has. */
#pragma once

#include "recording/decode/event.h"
#include "render/text_writer.h"

/* A stuck thread's kernel stack, what a program waited for, and what was and was not watched. */
void finding__add_rows(struct text_writer *writer, const struct event *finding);

/* The paragraph for a summary's @remark, which may be NULL. */
void finding__add_remark(struct text_writer *writer, const struct event *remark);
