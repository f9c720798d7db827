/* What the parser, the extractor and the runner share about steps. */
#pragma once

#include "reproduction/scenario/operand.h"

struct step *step__new(const struct verb *verb);
struct step *step__copy(const struct step *step);
void step__free(struct step *step);

/* The verb of exactly this name with the fields that a scenario gives it, or NULL if it may not. */
const struct verb *scenario_call__named(const char *name);

/* Parses one line that has no comment. The names that it uses are not looked up. */
int step__parse(struct step **step, const char *line);

/* The argument if it is a literal number, else 0. */
uint64_t step__number(const struct step *step, const char *field);

/* The name in the argument if it is a reference, else NULL. */
const char *step__reference(const struct step *step, const char *field);

/* Sets an argument, which the verb must have, to a literal number. */
void step__set_number(struct step *step, const char *field, uint64_t number);

/* Sets it to the object @name or, where the field is a number, to that object's plus @offset. */
void step__set_reference(struct step *step, const char *field, const char *name, uint64_t offset);

/* The kind of object that @step makes, or OBJECT_NONE. */
enum object_kind step__creates(const struct step *step);

/* Whether it should give an errno, an error completion or an error event. */
bool step__should_fail(const struct step *step);

/* The reply field that holds a completion's status or an event's type, or NULL. */
const struct field *verb__outcome_field(const struct verb *verb);

/* Appends what @step should give: "ok", "EINVAL" or "ADDR_ERROR status=-110". */
void step__print_outcome(GString *out, const struct step *step);

/* Fails if @step lacks an object whose pointer the library follows without a check. */
int step__check_objects(const struct step *step);

/* Checks that each name is made once, before its uses, and is of the kind that they take. */
int scenario__check(const struct scenario *scenario);

/* The port on which the GID or the LID in @field is to be looked up. */
unsigned step__port_of(const struct step *step, const struct field *field);

/* How many scatter/gather entries a post has: num_sge, or else one if it describes any. */
uint64_t step__sge_count(const struct step *step);
