/* Finds a program's call site from a copy of its stack, with libdw and the files' own CFI. */
#include "recording/stacks/unwind.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "locate/arch/arch.h"
#include "util/json.h"
#include "util/process.h"

#define MAX_FRAMES 32
#define MAX_KEPT_FRAMES 12
/* Of the registers that one frame saves. */
#define MAX_READS 32
/* Above these, arm64 signs a return address. */
#define ADDRESS_BITS ((UINT64_C(1) << 48) - 1)
/* Each holds a few files open. */
#define MAX_PROCESSES 16
#define MAX_FUNCTIONS 16384

struct space {
	const struct arch *arch;
	struct mappings *mappings;
	uint32_t pid;
	Dwfl *dwfl;
	bool attached;
	GHashTable *frames; /* address to JSON */
	GHashTable *functions; /* the unwinder's */

	/* While a stack is unwound. */
	const struct ring_stack *stack;
	json_t *call_site, *library;
	uint64_t *slots;
	struct {
		uint64_t address, word;
	} reads[MAX_READS]; /* since the last frame */
	size_t read_count;
	unsigned depth;
	bool stale;
};

struct unwinder {
	struct mappings *mappings;
	GHashTable *spaces; /* by pid */
	GHashTable *functions; /* names by place: libdw searches symbols one by one */
	uint64_t slots[MAX_KEPT_FRAMES];
};

/* Only the very file that was mapped will do: its path may by now lead to another, or to a FIFO. */
static int open_if_mapped(const char *path, const struct mapped_file *mapping)
{
	struct stat status;
	int fd;

	if (!path || stat(path, &status) || !S_ISREG(status.st_mode))
		return -1;
	fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 || (!fstat(fd, &status) && status.st_ino == mapping->inode))
		return fd;
	close(fd);
	return -1;
}

static int open_mapped(uint32_t pid, const struct mapped_file *mapping)
{
	g_autofree char *in_root = g_strconcat("root", mapping->path, NULL);
	g_autofree char *in_container = NULL;
	int fd = open_if_mapped(mapping->path, mapping);

	if (fd >= 0)
		return fd;
	in_container = process__path(pid, in_root);
	return open_if_mapped(in_container, mapping);
}

/* What the loader added to the file's addresses. */
static bool find_bias(int fd, const struct mapped_file *mapping, uint64_t *bias)
{
	Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
	bool found = false;
	GElf_Phdr segment;

	for (int i = 0; elf && !found && gelf_getphdr(elf, i, &segment); i++) {
		found = segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
			mapping->offset < segment.p_offset + segment.p_filesz;
		*bias = mapping->start - mapping->offset + segment.p_offset - segment.p_vaddr;
	}
	elf_end(elf);
	return found;
}

static Dwfl_Module *report_module(struct space *space, const struct mapped_file *mapping)
{
	int fd = open_mapped(space->pid, mapping);
	Dwfl_Module *module = NULL;
	uint64_t bias;

	if (fd < 0)
		return NULL;
	if (find_bias(fd, mapping, &bias)) {
		dwfl_report_begin_add(space->dwfl);
		module = dwfl_report_elf(space->dwfl, mapping->path, mapping->path, fd, bias, true);
		dwfl_report_end(space->dwfl, NULL, NULL);
	}
	if (!module)
		close(fd);
	return module;
}

/* Opens files only as frames lead to them. Sets *@mapping even if its file is of no use. */
static Dwfl_Module *module_at(struct space *space, uint64_t address,
			      const struct mapped_file **mapping)
{
	Dwfl_Module *module = dwfl_addrmodule(space->dwfl, address);
	Dwarf_Addr start, end;
	const char *name;

	*mapping = mappings__find(space->mappings, space->pid, address, space->stack->header.time);
	if (!*mapping)
		return NULL;
	name = dwfl_module_info(module, NULL, &start, &end, NULL, NULL, NULL, NULL);
	if (!name || address < start || address >= end)
		return report_module(space, *mapping);
	space->stale |= strcmp(name, (*mapping)->path) != 0;
	return space->stale ? NULL : module;
}

/* Without its version, or NULL. */
static json_t *find_function(Dwfl_Module *module, uint64_t address)
{
	GElf_Off offset;
	GElf_Sym symbol;
	const char *name =
		dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL);
	g_autofree char *unversioned =
		name && offset < symbol.st_size ? g_strndup(name, strcspn(name, "@")) : NULL;

	return json__string(unversioned);
}

/* A job's processes run the same files, which their build ids show. */
static json_t *function_at(struct space *space, Dwfl_Module *module, const char *path,
			   uint64_t address, uint64_t bias)
{
	const unsigned char *id;
	int size = dwfl_module_build_id(module, &id, &(GElf_Addr){ 0 });
	g_autofree char *build = size > 0 ? g_base64_encode(id, size) : NULL;
	g_autofree char *place = NULL;
	json_t *name;

	if (!build)
		return find_function(module, address);
	place = g_strdup_printf("%s %" PRIx64 " %s", build, address - bias, path);
	if (!g_hash_table_lookup_extended(space->functions, place, NULL, (void **)&name)) {
		if (g_hash_table_size(space->functions) == MAX_FUNCTIONS)
			g_hash_table_remove_all(space->functions);
		name = find_function(module, address);
		g_hash_table_insert(space->functions, g_steal_pointer(&place), name);
	}
	return json_incref(name);
}

static json_t *describe_frame(struct space *space, Dwfl_Module *module,
			      const struct mapped_file *mapping, uint64_t address)
{
	Dwarf_Addr bias = mapping->start - mapping->offset;
	json_t *frame = json_object();

	if (module && dwfl_module_getelf(module, &bias))
		json__put(frame, "function",
			  function_at(space, module, mapping->path, address, bias));
	json__put(frame, "file", json__string(mapping->path));
	json__put(frame, "offset", json_integer(address - bias));
	return frame;
}

static bool is_plumbing(const char *path)
{
	static const char *const names[] = { "libc.",	   "libc-",    "libpthread", "libibverbs.",
					     "librdmacm.", "libmlx4.", "libmlx5.",   "libefa.",
					     "libmana.",   "libhns." };
	const char *name = strrchr(path, '/') + 1;

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (g_str_has_prefix(name, names[i]))
			return true;
	return strstr(name, "-rdmav");
}

/* Where the return address @pc was read from, or 0. */
static uint64_t take_slot(struct space *space, uint64_t pc)
{
	uint64_t slot = 0;

	for (size_t i = 0; i < space->read_count; i++)
		if (!((space->reads[i].word ^ pc) & ADDRESS_BITS))
			slot = space->reads[i].address;
	space->read_count = 0;
	return slot;
}

static int take_frame(Dwfl_Frame *state, void *context)
{
	struct space *space = context;
	const struct mapped_file *mapping;
	Dwfl_Module *module;
	Dwarf_Addr address;
	json_t *frame, *list;

	if (!dwfl_frame_pc(state, &address, NULL))
		return DWARF_CB_ABORT;
	space->slots[json_array_size(space->call_site)] = take_slot(space, address);
	/* Inside the call or system call instruction, which may be the last of its function. */
	address--;
	module = module_at(space, address, &mapping);
	if (!mapping || space->stale)
		return DWARF_CB_ABORT;
	list = json_array_size(space->call_site) || !is_plumbing(mapping->path) ? space->call_site :
										  space->library;
	if (list) {
		frame = g_hash_table_lookup(space->frames, GSIZE_TO_POINTER(address));
		if (!frame) {
			frame = describe_frame(space, module, mapping, address);
			g_hash_table_insert(space->frames, GSIZE_TO_POINTER(address), frame);
		}
		json_array_append(list, frame);
	}
	if (!module || ++space->depth == MAX_FRAMES ||
	    json_array_size(space->call_site) == MAX_KEPT_FRAMES)
		return DWARF_CB_ABORT;
	return DWARF_CB_OK;
}

static pid_t next_thread(Dwfl *dwfl G_GNUC_UNUSED, void *context, void **thread)
{
	struct space *space = context;

	if (*thread)
		return 0;
	*thread = space;
	return space->pid;
}

/*
 * Pointer authentication signs a return address in the bits above the address space, at whose top
 * is this process's stack. libdw leaves them in, and needs nothing from the stack but addresses.
 */
static Dwarf_Word without_signature(const struct space *space, Dwarf_Word word)
{
	uintptr_t top = (uintptr_t)getauxval(AT_RANDOM);

	return space->arch->signs_returns ? word & UINT64_MAX >> __builtin_clzll(top) : word;
}

static bool read_stack(Dwfl *dwfl G_GNUC_UNUSED, Dwarf_Addr address, Dwarf_Word *word,
		       void *context)
{
	struct space *space = context;
	const struct ring_stack *stack = space->stack;

	if (address - stack->address > sizeof(stack->bytes) - sizeof(*word))
		return false;
	memcpy(word, stack->bytes + (address - stack->address), sizeof(*word));
	if (space->read_count < MAX_READS) {
		space->reads[space->read_count].address = address;
		space->reads[space->read_count++].word = *word;
	}
	*word = without_signature(space, *word);
	return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
	const struct space *space = context;
	const __u64 *saved = space->stack->registers;
	const struct arch *arch = space->arch;
	Dwarf_Word registers[REGISTER_COUNT];

	for (int i = 0; i < arch->register_count; i++)
		registers[i] = without_signature(space, saved[arch->saved_at[i]]);
	dwfl_thread_state_register_pc(thread, saved[arch->ip_at]);
	return dwfl_thread_state_registers(thread, 0, arch->register_count, registers);
}

/* libdw's own search may ask a debuginfod server, which the reader of the ring cannot wait for. */
static int no_debuginfo(Dwfl_Module *module G_GNUC_UNUSED, void **data G_GNUC_UNUSED,
			const char *name G_GNUC_UNUSED, Dwarf_Addr base G_GNUC_UNUSED,
			const char *file G_GNUC_UNUSED, const char *link G_GNUC_UNUSED,
			GElf_Word crc G_GNUC_UNUSED, char **path G_GNUC_UNUSED)
{
	return -1;
}

static void free_space(void *data)
{
	struct space *space = data;

	dwfl_end(space->dwfl);
	g_hash_table_unref(space->frames);
	g_free(space);
}

static struct space *space_of(struct unwinder *unwinder, uint32_t pid)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = no_debuginfo };
	struct space *space = g_hash_table_lookup(unwinder->spaces, GUINT_TO_POINTER(pid));

	if (space)
		return space;
	if (g_hash_table_size(unwinder->spaces) == MAX_PROCESSES)
		g_hash_table_remove_all(unwinder->spaces);
	space = g_new0(struct space, 1);
	space->arch = arch__of_host();
	space->mappings = unwinder->mappings;
	space->functions = unwinder->functions;
	space->pid = pid;
	space->dwfl = dwfl_begin(&callbacks);
	space->frames = g_hash_table_new_full(NULL, NULL, NULL, json__drop);
	g_hash_table_insert(unwinder->spaces, GUINT_TO_POINTER(pid), space);
	return space;
}

json_t *unwinder__call_site(struct unwinder *unwinder, uint32_t pid, const struct ring_stack *stack,
			    json_t *library)
{
	static const Dwfl_Thread_Callbacks callbacks = {
		.next_thread = next_thread,
		.memory_read = read_stack,
		.set_initial_registers = set_registers,
	};
	struct space *space = space_of(unwinder, pid);
	json_t *call_site = json_array();
	const struct mapped_file *mapping;

	space->stack = stack;
	space->call_site = call_site;
	space->library = library;
	space->slots = unwinder->slots;
	space->read_count = 0;
	space->depth = 0;
	/* libdw learns the architecture from the first file. */
	if (!space->attached && module_at(space, stack->registers[space->arch->ip_at], &mapping))
		space->attached = dwfl_attach_state(space->dwfl, NULL, pid, &callbacks, space);
	if (space->attached)
		dwfl_getthread_frames(space->dwfl, pid, take_frame, space);
	/* Another library has taken the place of one that was unloaded. */
	if (space->stale)
		unwinder__forget(unwinder, pid);
	if (json_array_size(call_site))
		return call_site;
	json_decref(call_site);
	return NULL;
}

uint64_t unwinder__return_slot(const struct unwinder *unwinder, size_t index)
{
	return unwinder->slots[index];
}

void unwinder__forget(struct unwinder *unwinder, uint32_t pid)
{
	g_hash_table_remove(unwinder->spaces, GUINT_TO_POINTER(pid));
}

struct unwinder *unwinder__new(struct mappings *mappings)
{
	struct unwinder *unwinder = g_new0(struct unwinder, 1);

	unwinder->mappings = mappings;
	unwinder->spaces = g_hash_table_new_full(NULL, NULL, NULL, free_space);
	unwinder->functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, json__drop);
	return unwinder;
}

void unwinder__free(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	g_hash_table_unref(unwinder->spaces);
	g_hash_table_unref(unwinder->functions);
	g_free(unwinder);
}
