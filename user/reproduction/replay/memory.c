/* Maps a scenario's memory between guard pages. */
#include "reproduction/replay/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "reproduction/scenario/directive.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/sysfs.h"

struct region {
	uint64_t start;
	uint64_t size; /* in whole pages */
	uint64_t readable; /* bytes from the start */
};

static const int prot_bits[] = {
	[PROTECTION_READ_WRITE] = PROT_READ | PROT_WRITE,
	[PROTECTION_READ] = PROT_READ,
	[PROTECTION_WRITE] = PROT_WRITE,
	[PROTECTION_NONE] = PROT_NONE,
};

GArray *memory__new_regions(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct region));
}

static uint64_t round_up(uint64_t size, uint64_t unit)
{
	return (size + unit - 1) / unit * unit;
}

static int map_at(char *start, size_t size, int prot, int flags, int fd)
{
	return !size || mmap(start, size, prot, flags | MAP_FIXED, fd, 0) != MAP_FAILED ? 0 :
											  -errno;
}

static int map_backing(char *start, size_t size, int prot, const struct step *step)
{
	int flags = step__number(step, "shared") ? MAP_SHARED : MAP_PRIVATE;
	int fd, err;

	switch (step__number(step, "backing")) {
	case BACKING_ANONYMOUS:
		return map_at(start, size, prot, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	case BACKING_FILE:
		/* A memfd stands for any file, so that nothing is written to a disk. */
		fd = memfd_create("scenario", MFD_CLOEXEC);
		err = fd < 0 || ftruncate(fd, size) ? -errno : map_at(start, size, prot, flags, fd);
		close(fd);
		return err;
	case BACKING_HUGETLB:
		return map_at(start, size, prot, flags | MAP_ANONYMOUS | MAP_HUGETLB, -1);
	case BACKING_UNMAPPED:
		/* A real hole could be filled by the next allocation. This faults alike. */
		return 0;
	default:
		return -EINVAL;
	}
}

/* It is 2 MiB only where pages are 4 KiB, and the kernel's command line can choose another. */
static uint64_t huge_page_size(void)
{
	g_autofree char *text = sysfs__read("/proc/meminfo");
	const char *line = strstr(text ?: "", "Hugepagesize:");
	uint64_t kib = line ? g_ascii_strtoull(strchr(line, ':') + 1, NULL, 10) : 0;

	return kib ? kib << 10 : (uint64_t)getpagesize();
}

int memory__map(GArray *regions, const struct step *step, uint64_t *address)
{
	uint64_t backing = step__number(step, "backing");
	uint64_t protection = step__number(step, "prot");
	uint64_t page = backing == BACKING_HUGETLB ? huge_page_size() : (uint64_t)getpagesize();
	uint64_t size = round_up(step__number(step, "size"), page);
	uint64_t plain = step__number(step, "from") / page * page;
	char *reserved = mmap(NULL, size + 3 * page, PROT_NONE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	struct region region = { round_up((uintptr_t)reserved, page) + page, size, plain };
	char *start = (char *)region.start;
	int err = reserved == MAP_FAILED ? -errno : 0;

	if (!err && protection >= G_N_ELEMENTS(prot_bits))
		err = -EINVAL;
	if (!err)
		err = map_at(start, plain, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (!err)
		err = map_backing(start + plain, size - plain, prot_bits[protection], step);
	if (err)
		return fail_errno(
			err, "cannot map %" G_GUINT64_FORMAT " bytes%s", size,
			backing == BACKING_HUGETLB ? " of huge pages (see vm.nr_hugepages)" : "");
	if (backing != BACKING_UNMAPPED && (prot_bits[protection] & PROT_READ))
		region.readable = size;
	g_array_append_val(regions, region);
	*address = region.start;
	return 0;
}

bool memory__holds(const GArray *regions, uint64_t address, uint64_t length, bool readable)
{
	for (unsigned i = regions->len; i--;) {
		const struct region *region = &g_array_index(regions, struct region, i);
		uint64_t size = readable ? region->readable : region->size;
		uint64_t offset = address - region->start;

		if (offset <= size && length <= size - offset)
			return true;
	}
	return false;
}

bool memory__is_fenced(const GArray *regions, uint64_t address)
{
	uint64_t page = getpagesize();

	/* Nothing is ever mapped in the first page or in the kernel's half. */
	return address < page || (int64_t)address < 0 || memory__holds(regions, address, 0, false);
}

uint64_t memory__reach(const GArray *regions, uint64_t address, uint64_t length)
{
	for (unsigned i = regions->len; i--;) {
		const struct region *region = &g_array_index(regions, struct region, i);

		if (address - region->start < region->size)
			return MIN(length, region->start + region->size - address);
	}
	return 0;
}

void memory__release(uint64_t address, uint64_t length)
{
	uint64_t offset = address % getpagesize();
	void *start = (void *)(uintptr_t)(address - offset);

	/* The first is for shared memory, and the second for private. */
	if (length && madvise(start, offset + length, MADV_REMOVE))
		madvise(start, offset + length, MADV_DONTNEED);
}
