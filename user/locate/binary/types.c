/* Reads the running kernel's BTF, and finds members by their offsets. */
#include "locate/binary/types.h"

#include <bpf/btf.h>
#include <inttypes.h>
#include <unistd.h>

#include "util/intern.h"

#define BTF_DIRECTORY "/sys/kernel/btf/"
#define MAX_NESTING 24
#define MAX_EMBEDDING_DEPTH 3

static GHashTable *loaded; /* by module */
static GSList *outdated; /* whose types may be in use */

void kernel__forget_btf(const char *module)
{
	struct btf *btf = loaded ? g_hash_table_lookup(loaded, module) : NULL;

	if (btf && g_hash_table_remove(loaded, module))
		outdated = g_slist_prepend(outdated, btf);
}

const struct btf *kernel__btf(const char *module)
{
	g_autofree char *path = NULL;
	struct btf *btf, *base = NULL;

	loaded = loaded ?: g_hash_table_new(g_str_hash, g_str_equal);
	btf = g_hash_table_lookup(loaded, module);
	if (btf)
		return btf;
	path = g_strconcat(BTF_DIRECTORY, module, NULL);
	if (access(path, R_OK))
		return NULL;
	if (!g_str_equal(module, "vmlinux"))
		base = (struct btf *)kernel__btf("vmlinux");
	btf = btf__parse_raw_split(path, base);
	g_hash_table_insert(loaded, (gpointer)intern(module), btf);
	return btf;
}

static uint32_t first_own_id(const struct btf *btf)
{
	const struct btf *base = btf__base_btf(btf);

	return base ? btf__type_cnt(base) : 1;
}

/* Without typedefs and qualifiers. Never NULL: an unknown type has no kind. */
static const struct btf_type *bare(struct type type)
{
	static const struct btf_type none;
	int id = type.id ? btf__resolve_type(type.btf, type.id) : 0;

	return id > 0 ? btf__type_by_id(type.btf, id) : &none;
}

static struct type find_only(const struct btf *btf, unsigned kind, const char *name)
{
	struct type found = { btf, 0 };

	for (uint32_t id = btf ? first_own_id(btf) : 0; btf && id < btf__type_cnt(btf); id++) {
		const struct btf_type *t = btf__type_by_id(btf, id);

		if (btf_kind(t) != kind ||
		    !g_str_equal(btf__name_by_offset(btf, t->name_off), name))
			continue;
		if (found.id)
			return (struct type){};
		found.id = id;
	}
	return found;
}

struct type type__of_function(const char *module, const char *name)
{
	struct type function = find_only(kernel__btf(module), BTF_KIND_FUNC, name);

	if (function.id)
		function.id = btf__type_by_id(function.btf, function.id)->type;
	return function;
}

/* BTF may have several static functions of one name. */
static GHashTable *read_results(const struct btf *btf)
{
	GHashTable *can_fail = g_hash_table_new(g_str_hash, g_str_equal);

	for (uint32_t id = first_own_id(btf); id < btf__type_cnt(btf); id++) {
		const struct btf_type *t = btf__type_by_id(btf, id);
		char *name = (char *)btf__name_by_offset(btf, t->name_off);
		bool wide;

		if (!btf_is_func(t))
			continue;
		t = bare(type__result((struct type){ btf, t->type }));
		wide = btf_is_ptr(t) || (btf_is_int(t) && t->size >= sizeof(int));
		if (wide || !g_hash_table_contains(can_fail, name))
			g_hash_table_insert(can_fail, name, GINT_TO_POINTER(wide));
	}
	return can_fail;
}

bool type__rules_out_errno(const char *module, const char *function)
{
	static GHashTable *by_btf;
	const struct btf *btf = kernel__btf(module);
	gpointer can_fail;

	if (!btf)
		return false;
	by_btf = by_btf ?: g_hash_table_new(NULL, NULL);
	if (!g_hash_table_contains(by_btf, btf))
		g_hash_table_insert(by_btf, (gpointer)btf, read_results(btf));
	return g_hash_table_lookup_extended(g_hash_table_lookup(by_btf, btf), function, NULL,
					    &can_fail) &&
	       !can_fail;
}

struct type type__of_struct(const char *module, const char *name)
{
	return find_only(kernel__btf(module), BTF_KIND_STRUCT, name);
}

struct type type__of_enum(const char *module, const char *name)
{
	struct type found = find_only(kernel__btf(module), BTF_KIND_ENUM, name);

	return found.id ? found : find_only(kernel__btf(module), BTF_KIND_ENUM64, name);
}

struct type type__of_member(struct type type, const char *name)
{
	const struct btf_type *t = bare(type);

	for (int i = 0; btf_is_composite(t) && i < btf_vlen(t); i++)
		if (g_str_equal(btf__name_by_offset(type.btf, btf_members(t)[i].name_off), name))
			return (struct type){ type.btf, btf_members(t)[i].type };
	return (struct type){};
}

static const char *name_at(struct type type, uint32_t offset)
{
	const char *name = btf__name_by_offset(type.btf, offset);

	/* A BTF that is being built moves its strings. */
	return name && *name ? intern(name) : NULL;
}

struct type type__result(struct type prototype)
{
	const struct btf_type *t = bare(prototype);

	return (struct type){ prototype.btf, btf_is_func_proto(t) ? t->type : 0 };
}

struct type type__parameter(struct type prototype, unsigned index, const char **name)
{
	const struct btf_type *t = bare(prototype);

	*name = NULL;
	if (!btf_is_func_proto(t) || index >= btf_vlen(t))
		return (struct type){};
	*name = name_at(prototype, btf_params(t)[index].name_off);
	return (struct type){ prototype.btf, btf_params(t)[index].type };
}

/* vmlinux has the RDMA core's public structs, and only declares the private ones behind them. */
static struct type completed(struct type type)
{
	const struct btf_type *t = type.id ? btf__type_by_id(type.btf, type.id) : NULL;
	struct type whole;

	while (t && btf_is_mod(t))
		t = btf__type_by_id(type.btf, t->type);
	if (!t || !btf_is_fwd(t) || !btf__base_btf(type.btf))
		return type;
	whole = find_only(type.btf, BTF_KIND_STRUCT, btf__name_by_offset(type.btf, t->name_off));
	return whole.id ? whole : type;
}

struct type type__target(struct type type)
{
	return completed((struct type){ type.btf, type__is_pointer(type) ? bare(type)->type : 0 });
}

uint64_t type__size(struct type type)
{
	int64_t size = type.id ? btf__resolve_size(type.btf, type.id) : 0;

	return MAX(size, 0);
}

const char *type__tag(struct type type)
{
	const struct btf_type *t = bare(type);
	g_autofree char *tag = NULL;

	if (!btf_is_composite(t) || !t->name_off)
		return NULL;
	tag = g_strconcat(btf_is_union(t) ? "union " : "struct ", name_at(type, t->name_off), NULL);
	return intern(tag);
}

bool type__is_pointer(struct type type)
{
	return btf_is_ptr(bare(type));
}

bool type__is_signed(struct type type)
{
	return btf_is_int(bare(type)) && btf_int_encoding(bare(type)) & BTF_INT_SIGNED;
}

bool type__is_bool(struct type type)
{
	return btf_is_int(bare(type)) && btf_int_encoding(bare(type)) & BTF_INT_BOOL;
}

const char *type__enumerator(struct type type, uint64_t value)
{
	const struct btf_type *t = bare(type);
	const char *found = NULL;

	for (int i = 0; btf_is_any_enum(t) && i < btf_vlen(t); i++) {
		if ((btf_is_enum(t) ? (uint32_t)btf_enum(t)[i].val :
				      btf_enum64_value(btf_enum64(t) + i)) != value)
			continue;
		if (found)
			return NULL;
		found = name_at(type, btf_is_enum(t) ? btf_enum(t)[i].name_off :
						       btf_enum64(t)[i].name_off);
	}
	return found;
}

/* The ways in which one struct holds another, such that a byte near the inner one is in reach. */
struct embedding {
	struct type inner;
	int64_t offset; /* of that byte, from the inner struct */
	int64_t size; /* of the outer struct */
	int64_t start; /* of the inner one, in the last way that was found */
	unsigned count;
	unsigned within_member; /* ways in which a member that holds it has that byte too */
};

static void find_embeddings(struct embedding *search, struct type holder, int64_t base,
			    unsigned depth)
{
	const struct btf_type *t = bare(holder);

	for (int i = 0; btf_is_struct(t) && i < btf_vlen(t); i++) {
		struct type member = { holder.btf, btf_members(t)[i].type };
		int64_t at = btf_member_bit_offset(t, i) / 8, byte = at + search->offset;

		if (!btf_is_struct(bare(member)) || bare(member)->size < bare(search->inner)->size)
			continue;
		if (type__tag(member) != type__tag(search->inner) ||
		    bare(member)->size != bare(search->inner)->size) {
			if (depth < MAX_EMBEDDING_DEPTH)
				find_embeddings(search, member, base + at, depth + 1);
		} else if (base + byte >= 0 && base + byte < search->size) {
			search->start = base + at;
			search->count++;
			search->within_member += depth && byte >= 0 && byte < t->size;
		}
	}
}

static struct embedding embedding_in(struct type outer, struct type inner, int64_t offset)
{
	struct embedding search = { .inner = inner, .offset = offset };

	if (btf_is_struct(bare(outer)) && type__tag(inner)) {
		search.size = bare(outer)->size;
		find_embeddings(&search, outer, 0, 0);
	}
	return search;
}

bool type__embeds(struct type outer, struct type inner, int64_t offset, int64_t *start)
{
	struct embedding found = embedding_in(outer, inner, offset);

	if (found.count == 1)
		*start = found.start;
	return found.count == 1;
}

struct type type__container(struct type inner, const struct image *image, int64_t offset,
			    int64_t *start)
{
	const struct btf *btf = inner.id ? kernel__btf(image__name(image)) : NULL;
	struct type found = { btf, 0 };

	for (uint32_t id = btf ? first_own_id(btf) : 0; btf && id < btf__type_cnt(btf); id++) {
		struct embedding ways = { 0 };

		if (btf_is_struct(btf__type_by_id(btf, id)))
			ways = embedding_in((struct type){ btf, id }, inner, offset);
		/* Such a member is a container by itself, and gives the byte the same name. */
		if (ways.count == ways.within_member)
			continue;
		if (found.id || ways.count > 1)
			return (struct type){};
		*start = ways.start;
		found.id = id;
	}
	return found;
}

static bool find(struct type type, struct access access, GString *path, struct member *member,
		 unsigned depth);

/* In bits. A flexible array has no end, and nor has the struct that it ends. */
static uint64_t extent(struct type type)
{
	const struct btf_type *t = bare(type);

	if (btf_is_struct(t) && btf_vlen(t))
		t = bare((struct type){ type.btf, btf_members(t)[btf_vlen(t) - 1].type });
	return btf_is_array(t) && !btf_array(t)->nelems ? UINT32_MAX : 8 * type__size(type);
}

static bool find_element(struct type type, struct access access, GString *path,
			 struct member *member, unsigned depth)
{
	const struct btf_array *array = btf_array(bare(type));
	struct type element = { type.btf, array->type };
	uint64_t size = type__size(element), index;

	if (!size)
		return false;
	index = access.first / 8 / size;
	access.first -= index * size * 8;
	if (access.stride != size) {
		g_string_append_printf(path, "[%" PRIu64 "]", index);
	} else {
		g_string_append_printf(path, index ? "[%s + %" PRIu64 "]" : "[%s]", access.index,
				       index);
		access.stride = 0;
	}
	return find(element, access, path, member, depth);
}

static bool find_in_member(struct type type, int index, struct access access, GString *path,
			   struct member *member, unsigned depth)
{
	const struct btf_type *t = bare(type);
	struct type inner = { type.btf, btf_members(t)[index].type };
	const char *name = name_at(type, btf_members(t)[index].name_off);
	unsigned bits = btf_member_bitfield_size(t, index);
	uint64_t size = bits ?: index == btf_vlen(t) - 1 ? extent(inner) : 8 * type__size(inner);

	access.first -= btf_member_bit_offset(t, index);
	if (access.first >= size || access.first + access.count > size)
		return false;
	if (name) {
		g_string_append_printf(path, ".%s", name);
		member->name = name;
	}
	if (!bits)
		return find(inner, access, path, member, depth);
	*member = (struct member){ inner, name, access.first, bits };
	return !access.stride;
}

/* In a union, a member that is exactly as wide as the access beats those that are wider. */
static bool find_member(struct type type, struct access access, GString *path,
			struct member *member, unsigned depth)
{
	g_autofree char *best_path = NULL;
	struct member best = {};
	unsigned best_rank = 0, ties = 0;
	size_t length = path->len;

	for (int i = 0; i < btf_vlen(bare(type)); i++) {
		struct member found = *member;
		unsigned rank = 0;

		if (find_in_member(type, i, access, path, &found, depth))
			rank = found.bits == access.count ? 2 : 1;
		/* struct_group() makes a union of the same members twice. */
		if (rank && rank == best_rank && found.name == best.name &&
		    found.type.id == best.type.id)
			rank = 0;
		ties = rank > best_rank ? 1 : ties + (rank && rank == best_rank);
		if (rank > best_rank) {
			g_free(best_path);
			best_path = g_strdup(path->str + length);
			best = found;
			best_rank = rank;
		}
		g_string_truncate(path, length);
	}
	if (ties != 1)
		return false;
	g_string_append(path, best_path);
	*member = best;
	return true;
}

static bool find(struct type type, struct access access, GString *path, struct member *member,
		 unsigned depth)
{
	const struct btf_type *t = bare(type);
	uint64_t bits = extent(type);
	struct member whole = { type, member->name, access.first, bits };
	size_t length = path->len;

	if (!depth || access.first >= bits || access.first + access.count > bits)
		return false;
	if (btf_is_composite(t) || btf_is_array(t)) {
		if ((access.count || access.first) &&
		    (btf_is_array(t) ? find_element : find_member)(type, access, path, member,
								   depth - 1))
			return true;
		g_string_truncate(path, length);
		if (access.first || (access.count && access.count != bits))
			return false;
	}
	*member = whole;
	return !access.stride;
}

bool type__find_member(struct type type, struct access access, GString *path, struct member *member)
{
	*member = (struct member){};
	return find(type, access, path, member, MAX_NESTING);
}
