/* Signs of trouble that cost a data path nothing: the state of QPs, and ports' error counters. */
#pragma once

#include "capture/completion_hooks.h"

struct signs;

/* Reads the counters as they are now. @hooks, which may be NULL, say where QPs need no watching. */
struct signs *signs__new(struct capture *capture, struct owners *owners,
			 const struct completion_hooks *hooks);

/* Looks again if it is time to. */
void signs__poll(struct signs *signs);

/*
 * The QP of @pid that has newly entered the error state, borrowed, or NULL unless it is just one.
 */
struct owned_qp *signs__failed_qp(struct signs *signs, uint32_t pid);

/* Stores what is left to tell since the last look, and frees @signs. */
void signs__finish(struct signs *signs);
