/* Finds the current process's mapping at an address. */
#pragma once

#include <linux/errno.h>

#include "portable.h"

/* A red-black tree of a million mappings is no deeper. */
#define MAX_TREE_DEPTH 40

struct found_mapping {
	__u64 start;
	__u64 end;
	__u64 flags;
	__u64 file;
};

static __always_inline long note_mapping(void *task, struct vm_area_struct___vt *vma,
					 struct found_mapping *found)
{
	found->start = BPF_CORE_READ(vma, vm_start);
	found->end = BPF_CORE_READ(vma, vm_end);
	found->flags = BPF_CORE_READ(vma, vm_flags);
	found->file = (__u64)BPF_CORE_READ(vma, vm_file);
	return 0;
}

/* The mapping at @address, or 0 for a hole, or -1. Kernels without bpf_find_vma() have a tree. */
__noinline __s64 search_mappings(__u64 address)
{
	struct mm_struct___vt *mm = BPF_CORE_READ(current_task(), mm);
	struct rb_node___vt *node;

	if (!lacks.find_vma || !bpf_core_field_exists(mm->mm_rb))
		return -1;
	node = BPF_CORE_READ(mm, mm_rb.rb_node);
#pragma nounroll
	for (int depth = 0; node && depth < MAX_TREE_DEPTH; depth++) {
		struct vm_area_struct___vt *vma =
			(void *)node - bpf_core_field_offset(struct vm_area_struct___vt, vm_rb);

		if (address < BPF_CORE_READ(vma, vm_start))
			node = BPF_CORE_READ(node, rb_left);
		else if (address >= BPF_CORE_READ(vma, vm_end))
			node = BPF_CORE_READ(node, rb_right);
		else
			return (__s64)vma;
	}
	return node ? -1 : 0;
}

/* Sets @mapping to the one at @address, or to a hole there. Nonzero if that cannot be told. */
__noinline int find_mapping(struct found_mapping *mapping, __u64 address)
{
	struct found_mapping found = { .start = address };
	long err = 0;

	if (!mapping)
		return 1;
	if (lacks.find_vma) {
		__s64 vma = search_mappings(address);

		if (vma == -1)
			return 1;
		if (vma)
			note_mapping(NULL, (void *)vma, &found);
	} else {
		err = bpf_find_vma((void *)current_task(), address, note_mapping, &found, 0);
	}
	*mapping = found;
	return err && err != -ENOENT;
}
