/* Writes the main() of a stand-alone program, from each action's template. */
#include "reproduction/program/program.h"

#include <errno.h>
#include <string.h>

#include "reproduction/program/parts.h"
#include "reproduction/replay/action.h"
#include "reproduction/scenario/directive.h"
#include "util/text.h"
#include "verbs/abi.h"

struct writer {
	const struct scenario *scenario;
	unsigned end; /* the steps from here on are left out */
	GString *out;
	GHashTable *uses; /* a name -> for each of its properties, 1 + the last step that uses it */
	GHashTable *destroyed;
	GHashTable *contexts; /* "rxe0 0" -> the number of its variable */
	unsigned device_lines;
	bool has_context;
};

/* The headers, each with the helpers or words that need it. */
static const struct {
	const char *header;
	const char *words[4];
} headers[] = {
	{ "arpa/inet.h", { "inet_pton(", "in6_addr", "htons(" } },
	{ "errno.h", { "" } },
	{ "fcntl.h", { "O_CREAT", "O_EXCL" } },
	{ "ifaddrs.h", { "getifaddrs(" } },
	{ "infiniband/verbs.h", { "" } },
	{ "linux/capability.h", { "SYS_capget" } },
	{ "net/if.h", { "getifaddrs(" } },
	{ "poll.h", { "POLLIN" } },
	{ "rdma/rdma_cma.h", { "rdma_" } },
	{ "stdbool.h", { "bool " } },
	{ "stdio.h", { "" } },
	{ "stdlib.h", { "" } },
	{ "string.h", { "" } },
	{ "sys/mman.h", { "memfd_create(" } },
	{ "sys/resource.h", { "RLIMIT_" } },
	{ "sys/syscall.h", { "SYS_capget" } },
	{ "unistd.h", { "" } },
};

static void add_type(GString *out, enum object_kind kind)
{
	const char *start = kind == OBJECT_CM_ID	? "rdma_cm_" :
			    kind == OBJECT_CM_GROUP	? "" :
			    kind == OBJECT_COMP_CHANNEL ? "ibv_comp_" :
							  "ibv_";

	g_string_append_printf(out, "\tstruct %s%s", start, object_kind__prefix(kind));
}

static void note_uses(struct writer *writer, const GArray *operands, unsigned index)
{
	for_each_operand(operand, operands) {
		unsigned *last_use = g_hash_table_lookup(writer->uses, operand->name);

		if (operand->kind != OPERAND_REFERENCE)
			continue;
		if (!last_use) {
			last_use = g_new0(unsigned, PROPERTY_COUNT);
			g_hash_table_insert(writer->uses, operand->name, last_use);
		}
		last_use[operand->property] = index + 1;
	}
}

static void add_argument(struct writer *writer, const struct step *step, const char *name)
{
	const struct field *field = fields__named(step->verb->args, name);
	const struct operand *operand = step__arg(step, name);

	if (!operand && field->type == FIELD_SOCKADDR && !strcmp(name, "src_addr"))
		g_string_append(writer->out, "NULL");
	else
		program__add_operand(writer->out, step,
				     operand ?: &(struct operand){ .field = field },
				     writer->destroyed);
}

static void expand(struct writer *writer, const struct step *step, const char *template,
		   unsigned index)
{
	while (*template) {
		bool pointer = !strncmp(template, "$*", 2);
		g_autofree char *name = NULL;

		if (*template != '$') {
			g_string_append_c(writer->out, *template ++);
			continue;
		}
		template += 1 + pointer;
		name = g_strndup(template, strspn(template, G_CSET_a_2_z "_."));
		template += strlen(name);
		g_string_append(writer->out, pointer ? "(void *)(" : "");
		if (!strcmp(name, "ctx"))
			g_string_append(writer->out, "ctx");
		else if (!strcmp(name, "attr"))
			g_string_append_printf(writer->out, "attr%u", index);
		else
			add_argument(writer, step, name);
		g_string_append(writer->out, pointer ? ")" : "");
	}
}

static void add_sg_list(struct writer *writer, const struct step *step)
{
	unsigned count = step__sge_count(step);

	g_string_append_printf(
		writer->out, "\t\t.num_sge = %u,\n\t\t.sg_list = repeat_sge(%u, (struct ibv_sge){ ",
		count, count);
	expand(writer, step, "$sg_list.addr, $sg_list.length, $sg_list.lkey }),\n", 0);
}

static void add_comp_mask(GString *out, const struct step *step, const struct implied_bit *bits)
{
	const char *separator = "\t\t.comp_mask = ";
	size_t before = out->len;

	for (; bits && bits->bit.value; bits++) {
		if (implied_bit__applies(bits, step)) {
			g_string_append_printf(out, "%s%s", separator, bits->bit.name);
			separator = " | ";
		}
	}
	g_string_append(out, out->len > before ? ",\n" : "");
}

static void add_attr(struct writer *writer, const struct step *step, const struct action *action,
		     unsigned index)
{
	GString *out = writer->out;
	size_t before;

	g_string_append_printf(out, "\t%s attr%u = {\n", step->verb->attr_type, index);
	before = out->len;
	add_comp_mask(out, step, action->comp_mask);
	for_each_operand(operand, step->args) {
		if (!operand->field->member.size)
			continue;
		g_string_append_printf(out, "\t\t.%s = ", operand->field->name);
		program__add_operand(out, step, operand, writer->destroyed);
		g_string_append(out, ",\n");
	}
	if (step__sge_count(step))
		add_sg_list(writer, step);
	if (step__number(step, "private_data_len"))
		g_string_append(out, "\t\t.private_data = (char[UINT8_MAX]){ 0 },\n");
	if (out->len == before)
		g_string_append(g_string_truncate(out, before - 1), "};\n");
	else
		g_string_append(out, "\t};\n");
}

/* A QP's number or a key may be used after its object has gone. */
static void save_numbers(struct writer *writer, const char *name, unsigned index)
{
	g_autofree char *variable = program__variable(name);
	const unsigned *last_use = g_hash_table_lookup(writer->uses, name);

	for (enum property property = PROPERTY_SELF + 1; property < PROPERTY_COUNT; property++) {
		if (last_use[property] <= index + 1)
			continue;
		g_string_append_printf(writer->out, "\tuint64_t %s_%s = ", variable,
				       property__name(property));
		program__add_property(writer->out, variable, property);
		g_string_append(writer->out, ";\n");
	}
}

/* Appends the condition that the reply is the written one. What has no member is in the object. */
static void add_reply_test(struct writer *writer, const struct step *step, unsigned index)
{
	const char *owner = *step->name	     ? step->name :
			    step->verb->args ? step__reference(step, step->verb->args->name) :
					       NULL;
	g_autofree char *variable = owner ? program__variable(owner) : NULL;
	const char *separator = "";

	for_each_operand(operand, step->reply) {
		const struct field *field = operand->field;
		bool in_object = field->role == ROLE_KEY || !strcmp(field->name, "qp_num") ||
				 !strcmp(field->name, "cqe");

		if (field->type == FIELD_GID || field->type == FIELD_GUID ||
		    (!field->member.size && !(in_object && variable)))
			continue;
		if (field->member.size)
			g_string_append_printf(writer->out, "%sattr%u.%s == ", separator, index,
					       field->name);
		else
			g_string_append_printf(writer->out, "%s%s->%s == ", separator, variable,
					       field->name);
		g_string_append(writer->out, field->type == FIELD_MASK ? "(" : "");
		program__add_operand(writer->out, step, operand, writer->destroyed);
		g_string_append(writer->out, field->type == FIELD_MASK ? ")" : "");
		separator = " && ";
	}
	g_string_append(writer->out, *separator ? "" : "1");
}

static void check_reply(struct writer *writer, const struct step *step, unsigned index,
			bool concludes)
{
	const struct field *outcome = verb__outcome_field(step->verb);
	g_autoptr(GString) written = g_string_new(NULL);
	GString *out = writer->out;

	g_string_append_printf(out,
			       concludes ? "\treturn conclude_reply(\"%s\", " :
					   "\tneed(\"the reply of %s\", ",
			       step->verb->name);
	add_reply_test(writer, step, index);
	if (!concludes) {
		g_string_append(out, " ? 0 : EPROTO);\n");
		return;
	}
	g_string_append(out, ", ");
	/* In full, as the library's constant. */
	if (outcome && operands__find(step->reply, outcome->name))
		g_string_append(written, outcome->constants->prefix);
	step__print_outcome(written, step);
	program__add_string(out, written->str);
	if (outcome && outcome->constants != &async_event_types)
		g_string_append_printf(out, ", %s_error(&attr%u));\n",
				       outcome->constants == &wc_statuses ? "completion" : "event",
				       index);
	else
		g_string_append(out, ", NULL);\n");
}

static void conclude_errno(GString *out, const struct step *step)
{
	const char *name = errno__name(step->err);

	/* The kernel's own errnos have no macro. */
	if (step->err <= EHWPOISON && !strchr(name, ' '))
		g_string_append_printf(out, ", %s, \"%s\");\n", name, name);
	else
		g_string_append_printf(out, ", %d, \"%s\");\n", step->err, name);
}

static void add_call(struct writer *writer, const struct step *step, unsigned index, bool concludes)
{
	const struct action *action = action__of(step->verb);
	bool varies = action->variant.field && step__arg(step, action->variant.field);
	const char *template = varies ? action->variant.c : action->c;
	g_autofree char *variable =
		*step->name ? program__variable(step->name) : g_strdup_printf("unnamed%u", index);
	enum object_kind kind =
		step__is(step, "rdma_get_cm_event") ? OBJECT_NONE : step__creates(step);
	const char *destroys = step->verb->flags & VERB_DESTROYS ?
				       step__reference(step, step->verb->args->name) :
				       NULL;
	GString *out = writer->out;

	if (destroys)
		save_numbers(writer, destroys, index);
	if (strstr(template, "$attr"))
		add_attr(writer, step, action, index);
	if (kind) {
		add_type(out, kind);
		g_string_append_printf(out, " *%s = ", variable);
		expand(writer, step, template, index);
		g_string_append(out, ";\n");
	}
	g_string_append_printf(out, step->err ? "\treturn conclude(\"%s\", " : "\tneed(\"%s\", ",
			       step->verb->name);
	if (kind) {
		g_string_append_printf(out, "%s ? 0 : errno", variable);
	} else {
		g_string_append(out, "status(");
		expand(writer, step, template, index);
		g_string_append_c(out, ')');
	}
	if (step->err)
		conclude_errno(out, step);
	else
		g_string_append(out, ");\n");
	if (step->reply->len)
		check_reply(writer, step, index, concludes);
	if (!kind && *step->name && g_hash_table_contains(writer->uses, step->name))
		g_string_append_printf(out, "\tstruct rdma_cm_id *%s = attr%u.id;\n", variable,
				       index);
	if (destroys)
		g_hash_table_add(writer->destroyed, (char *)destroys);
}

static void add_memory(struct writer *writer, const struct step *step)
{
	static const char *const prots[] = { [PROTECTION_READ_WRITE] = "PROT_READ | PROT_WRITE",
					     [PROTECTION_READ] = "PROT_READ",
					     [PROTECTION_WRITE] = "PROT_WRITE",
					     [PROTECTION_NONE] = "PROT_NONE" };
	g_autofree char *variable = program__variable(step->name);
	uint64_t backing = step__number(step, "backing");
	uint64_t prot = backing == BACKING_UNMAPPED ?
				PROTECTION_NONE :
				MIN(step__number(step, "prot"), PROTECTION_NONE);

	if (!g_hash_table_contains(writer->uses, step->name))
		return;
	g_string_append_printf(writer->out, "\tuintptr_t %s = map_memory(", variable);
	expand(writer, step, "$size, $from", 0);
	g_string_append_printf(writer->out, ", %s, %s%s%s);\n", prots[prot],
			       step__number(step, "shared") ? "MAP_SHARED" : "MAP_PRIVATE",
			       backing == BACKING_FILE ? "" : " | MAP_ANONYMOUS",
			       backing == BACKING_HUGETLB ? " | MAP_HUGETLB" : "");
}

/* A scenario with several contexts comes back to each. */
static void add_device(struct writer *writer, const struct step *step)
{
	char *key =
		g_strdup_printf("%s %" G_GUINT64_FORMAT, step->text, step__number(step, "context"));
	unsigned number = GPOINTER_TO_UINT(g_hash_table_lookup(writer->contexts, key));

	if (number) {
		g_string_append_printf(writer->out, "\tctx = contexts[%u];\n", number - 1);
		g_free(key);
		return;
	}
	number = g_hash_table_size(writer->contexts);
	g_hash_table_insert(writer->contexts, key, GUINT_TO_POINTER(number + 1));
	g_string_append(writer->out, "\tctx = ");
	if (writer->device_lines > 1)
		g_string_append_printf(writer->out, "contexts[%u] = ", number);
	g_string_append(writer->out, "open_device(");
	program__add_string(writer->out, step->text);
	g_string_append(writer->out, ");\n");
	writer->has_context = true;
}

static void add_remark(struct writer *writer, const struct step *step)
{
	g_autofree char *rule = step__is(step, "fault") ? text__shell_word(step->text) : NULL;
	g_autoptr(GString) text = g_string_new(NULL);

	if (rule)
		g_string_printf(text, "Run it under: verbtrace inject -e %s --", rule);
	else
		step__print(text, step);
	program__add_comment(writer->out, "\t", text->str);
}

static void add_directive(struct writer *writer, const struct step *step)
{
	if (step__is(step, "device"))
		add_device(writer, step);
	else if (step__is(step, "memory"))
		add_memory(writer, step);
	else if (step__is(step, "memlock"))
		expand(writer, step, "\tset_memlock($bytes);\n", 0);
	else if (step__is(step, "user"))
		expand(writer, step, "\tbecome_user($uid);\n", 0);
	else if (step__is(step, "capabilities"))
		expand(writer, step, "\tkeep_capabilities($set);\n", 0);
	else
		add_remark(writer, step);
}

static void add_main(struct writer *writer, int failure)
{
	GString *out = writer->out;

	g_string_append(out, "int main(void)\n{");
	for (unsigned i = 0; i < writer->end; i++) {
		const struct step *step = scenario__step(writer->scenario, i);

		if (!writer->has_context && step__is_call(step) && !step__is(step, "open_device")) {
			g_string_append(out, "\n\tctx = open_device(NULL);\n");
			writer->has_context = true;
		}
		g_string_append_c(out, '\n');
		if (step->comment)
			program__add_comment(out, "\t", step->comment);
		if (step__is_call(step))
			add_call(writer, step, i, (int)i == failure);
		else
			add_directive(writer, step);
	}
	g_string_append(out, failure < 0 ? "\treturn 0;\n}\n" : "}\n");
}

static void add_headers(GString *out, const char *code)
{
	g_string_append(out, "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n");
	for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
		const char *const *word = headers[i].words;

		while (*word && !strstr(code, *word))
			word++;
		if (*word)
			g_string_append_printf(out, "#include <%s>\n", headers[i].header);
	}
}

void scenario__print_program(GString *out, const struct scenario *scenario)
{
	g_autoptr(GHashTable) destroyed = g_hash_table_new(g_str_hash, g_str_equal);
	g_autoptr(GHashTable) contexts =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) uses = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
	g_autoptr(GString) body = g_string_new(NULL);
	g_autoptr(GString) code = g_string_new(NULL);
	int failure = scenario__failure(scenario);
	struct writer writer = { .scenario = scenario,
				 .end = failure < 0 ? scenario->steps->len : (unsigned)failure + 1,
				 .out = body,
				 .uses = uses,
				 .destroyed = destroyed,
				 .contexts = contexts };
	g_autofree char *heading = g_strconcat(
		scenario->comment ?: "Written by verbtrace from a scenario.",
		"\n\nBuild: cc -Wall -Werror this.c -libverbs -lrdmacm\n"
		"It exits with 1 if the failure recurs, 0 if the call succeeds, and 125 otherwise.",
		NULL);

	for (unsigned i = 0; i < writer.end; i++) {
		const struct step *step = scenario__step(scenario, i);

		writer.device_lines += step__is(step, "device");
		note_uses(&writer, step->args, i);
		note_uses(&writer, step->reply, i);
	}
	add_main(&writer, failure);
	program__add_helpers(code, body->str);
	if (writer.has_context)
		g_string_append(code, "static struct ibv_context *ctx;\n\n");
	if (writer.device_lines > 1)
		g_string_append_printf(code, "static struct ibv_context *contexts[%u];\n\n",
				       writer.device_lines);
	program__add_wrapped(code, body->str);
	program__add_comment(out, "", heading);
	add_headers(out, code->str);
	g_string_append_printf(out, "\n%s", code->str);
}
