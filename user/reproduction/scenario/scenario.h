/*
 * A scenario: RDMA calls and what they depend on, one step a line. docs/scenarios.md has the
 * syntax.
 */
#pragma once

#include "model/list.h"
#include "verbs/value.h"

#define SCENARIO_VERSION 1
#define SCENARIO_SUFFIX ".scn"

#define SCENARIO_MAX_BYTES (64 << 20)
#define SCENARIO_MAX_LINE 8192
#define SCENARIO_MAX_LINES 1000000
#define SCENARIO_MAX_STEPS 200000
#define SCENARIO_MAX_VALUES 1500000
#define SCENARIO_MAX_OBJECTS 100000
#define SCENARIO_MAX_MEMORY (1ULL << 40)
#define SCENARIO_NAME_SIZE 32

enum operand_kind {
	OPERAND_LITERAL,
	OPERAND_REFERENCE, /* pd1, qp2.qp_num, mr1.rkey, mem1+64: value.number is the offset */
	OPERAND_GID, /* gid(ipv4): the index or the value of a local GID */
	OPERAND_LOCAL, /* local:4420, local6:4420 or, for a LID, local: value.number is the port */
};

enum property {
	PROPERTY_SELF,
	PROPERTY_QP_NUM,
	PROPERTY_SRQ_NUM,
	PROPERTY_LKEY,
	PROPERTY_RKEY,
	PROPERTY_ADDR,
	PROPERTY_COUNT,
};

enum gid_family {
	GID_ANY,
	GID_IPV4,
	GID_IPV6,
	GID_LINK_LOCAL,
};

struct symbolic_gid {
	enum gid_family family;
	bool roce_v1; /* otherwise RoCE v2 is taken where there is a choice */
};

/* One field=value of a step. */
struct operand {
	const struct field *field;
	enum operand_kind kind;
	struct value value;
	char name[SCENARIO_NAME_SIZE]; /* that a reference names */
	enum property property;
	struct symbolic_gid gid; /* the family also serves OPERAND_LOCAL */
};

struct step {
	const struct verb *verb; /* of the table of verbs, or a directive such as memory or user */
	char name[SCENARIO_NAME_SIZE]; /* of what it makes, or "" */
	GArray *args; /* of struct operand */
	int err; /* the errno that it should give, or 0 */
	GArray *reply; /* of struct operand: the values that it should give */
	char *text; /* of device, fault and unreplayable */
	char *comment; /* printed above it, or NULL */
	unsigned line; /* in its file, or 0 */
	bool same_driver; /* a device line from a recording: no other driver may stand in */
};

struct scenario {
	char *source; /* its name or path, for messages */
	char *comment; /* the comment that opens the file, without the '#'s, or NULL */
	bool built_in;
	GPtrArray *steps; /* of struct step */
};

struct scenario *scenario__new(const char *source);
struct scenario *scenario__copy(const struct scenario *scenario);
void scenario__free(struct scenario *scenario);

/* For a variable that is freed when it goes out of scope. */
#define scenario_autofree __attribute__((cleanup(scenario__clear)))
void scenario__clear(struct scenario **scenario);

/* Reads a file, or else the built-in scenario of that name. The caller frees *@scenario. */
int scenario__load(struct scenario **scenario, const char *name_or_path);

/* Reads @size bytes in any of the encodings that people save. Errors start with "@source:LINE:". */
int scenario__parse(struct scenario **scenario, const char *source, const void *bytes, size_t size);

/* The names of the built-in scenarios, sorted. The caller frees them with g_strfreev(). */
char **scenario__built_in_names(void);

/* Appends text that parses back to the same scenario. */
void scenario__print(GString *out, const struct scenario *scenario);

/* Appends one line, without its comment or a newline. */
void step__print(GString *out, const struct step *step);

static inline struct step *scenario__step(const struct scenario *scenario, unsigned index)
{
	return g_ptr_array_index(scenario->steps, index);
}

static inline struct step *scenario__last(const struct scenario *scenario)
{
	return scenario__step(scenario, scenario->steps->len - 1);
}

/*
 * The index of the first step that should give an errno, an error completion or an error event;
 * failing that, of the last call that should give certain values, or else a flush; or -1.
 */
int scenario__failure(const struct scenario *scenario);

/* The rules of its fault lines, borrowed and NULL-terminated. The caller g_free()s the array. */
const char **scenario__faults(const struct scenario *scenario);

/* Parses @line, such as "dereg_mr mr=mr1", and makes it step @index. */
int scenario__insert(struct scenario *scenario, unsigned index, const char *line);

/* Removes step @index and every step that needs what it makes. */
void scenario__remove(struct scenario *scenario, unsigned index);

/* Whether @step is the verb or the directive ("memory", "memlock", "user"...) of this name. */
bool step__is(const struct step *step, const char *name);

/* Whether it is an RDMA call rather than a directive. */
bool step__is_call(const struct step *step);

/* The argument of this name, borrowed, or NULL if it is left out. */
struct operand *step__arg(const struct step *step, const char *field);

/* The argument as text, or NULL if it is left out. The caller frees it. */
char *step__get(const struct step *step, const char *field);

/* Sets an argument from text such as "512" or "gid(ipv4)". A NULL @text leaves it out. */
int step__set(struct step *step, const char *name, const char *text);

/*
 * These change one condition under which step *@index runs. They may insert a step before it, and
 * then move *@index. @limit is a size or "unlimited", @capability a name such as "CAP_NET_RAW", and
 * @prot is like "rw-", for the memory that the step's addr names.
 */
int scenario__set_memlock(struct scenario *scenario, unsigned *index, const char *limit);
int scenario__keep_capability(struct scenario *scenario, unsigned *index, const char *capability);
int scenario__set_protection(struct scenario *scenario, unsigned index, const char *prot);
