/* Types come from BTF, or else from DWARF. Without either, a result is a guess. */
#include "reproduction/tree/functions.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "locate/debuginfo/scope.h"
#include "locate/origin/origin_plan.h"
#include "util/intern.h"
#include "verbs/constants.h"

/* A larger number of unknown type may be a part of an address. */
#define MAX_GUESSED_NUMBER 0xffff

static enum result_type result_type_of(const struct symbol *symbol, struct type prototype)
{
	struct type result = type__result(prototype);

	if (!prototype.id)
		return RETURNS_UNKNOWN;
	if (!result.id || type__tag(result) || !type__size(result) || type__size(result) > 8)
		return RETURNS_NOTHING;
	return strstr(symbol->name, ".isra") || strstr(symbol->name, ".part") ?
		       RETURNS_TYPE_OR_NOTHING :
		       RETURNS_TYPE;
}

/* BTF keeps one prototype for a name, which static functions and their clones may share. */
static struct type prototype_in_btf(const struct symbol *symbol)
{
	const char *name = symbol__source_name(symbol);
	const struct symbol *first = image__symbol(symbol->image, name);

	return first && first->namesake ? (struct type){} :
					  type__of_function(image__name(symbol->image), name);
}

struct traced_function *traced_function__new(uint64_t address, const char *debug_dir)
{
	const struct symbol *symbol = kernel__symbol_at(address, &(uint64_t){ 0 });
	struct declaration declaration = { 0 };
	struct traced_function *function;
	struct debuginfo *info;
	struct type prototype;

	if (!symbol)
		return NULL;
	info = debuginfo__of_image(symbol->image, debug_dir);
	prototype = prototype_in_btf(symbol);
	if (info)
		debuginfo__find_declaration(info, symbol, &declaration,
					    prototype.id ? NULL : &prototype);
	function = g_new(struct traced_function, 1);
	*function = (struct traced_function){
		.node = { .function = intern(symbol__source_name(symbol)),
			  .symbol = strchr(symbol->name, '.') ? intern(symbol->name) : NULL,
			  .module = intern(image__name(symbol->image)),
			  .file = declaration.file,
			  .line = declaration.line },
		.address = kernel__address(symbol),
		.is_entry = origin_plan__is_entry(symbol->name),
		.returns = result_type_of(symbol, prototype),
		.type = type__result(prototype),
	};
	return function;
}

G_GNUC_PRINTF(2, 3)
static struct function_result result(enum returned kind, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	return (struct function_result){ kind, intern(text) };
}

static struct function_result error_result(int64_t value, bool is_pointer)
{
	const char *name = errno__name((int)-value);
	struct function_result error =
		result(RETURNED_ERROR, is_pointer ? "ERR_PTR(-%s)" : "-%s", name);

	error.error = intern(name);
	return error;
}

/* -1 is more often "not found" or "less" than EPERM. */
static bool is_errno(int64_t value, int err)
{
	return value < 0 && value >= -MAX_ERRNO && (value != -EPERM || err == EPERM);
}

static struct function_result typed_result(struct type type, uint64_t value, int err)
{
	int64_t number = size__signed(value, type__size(type));

	value &= size__mask(type__size(type));
	if (type__is_pointer(type) && value >= (uint64_t)-MAX_ERRNO)
		return error_result(number, true);
	if (type__is_pointer(type))
		return value ? result(RETURNED_POINTER, "pointer") : result(RETURNED_NULL, "NULL");
	if (type__is_bool(type))
		return result(RETURNED_CONSTANT, value ? "true" : "false");
	if (type__enumerator(type, value))
		return result(RETURNED_CONSTANT, "%s", type__enumerator(type, value));
	if (type__is_signed(type) && type__size(type) >= sizeof(int) && is_errno(number, err))
		return error_result(number, false);
	if (value >= arch__of_host()->kernel_start && number < INT32_MIN)
		return result(RETURNED_POINTER, "address");
	return type__is_signed(type) ? result(RETURNED_NUMBER, "%" PRId64, number) :
				       result(RETURNED_NUMBER, "%" PRIu64, value);
}

static struct function_result untyped_result(uint64_t value, int err)
{
	int64_t number = value >> 32 ? (int64_t)value : (int32_t)value;

	if (is_errno(number, err))
		return error_result(number, false);
	if (number >= -1 && number <= MAX_GUESSED_NUMBER)
		return result(RETURNED_NUMBER, "%" PRId64, number);
	return value >= arch__of_host()->kernel_start ? result(RETURNED_POINTER, "pointer") :
							(struct function_result){ RETURNED_NUMBER };
}

struct function_result traced_function__result(const struct traced_function *function,
					       uint64_t value, int err)
{
	struct function_result guess;

	if (function->returns == RETURNS_NOTHING)
		return (struct function_result){ RETURNED_VOID };
	if (function->returns == RETURNS_TYPE)
		return typed_result(function->type, value, err);
	guess = untyped_result(value, err);
	if (function->returns == RETURNS_TYPE_OR_NOTHING &&
	    (guess.kind != RETURNED_NUMBER || guess.text) &&
	    (guess.kind != RETURNED_POINTER || type__is_pointer(function->type)))
		guess = typed_result(function->type, value, err);
	guess.guessed = true;
	return guess;
}
