/* Describes the two ends of a connection in a failure's notes. */
#pragma once

#include "diagnosis/peers/pair.h"

/* Each sets "local" and, if there is a destination, "peer". The second end may be NULL. */
void qp_ends__note(json_t *notes, const struct qp_end *qp, const struct qp_end *peer);
void cm_ends__note(json_t *notes, const struct cm_end *id, const struct cm_end *other);
