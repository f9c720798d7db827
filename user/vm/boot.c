/*
 * Starts guests from a cached snapshot. It is taken once the RDMA device is up and before anything
 * of the host is mounted, so it holds nothing of any one run.
 */
#include "vm/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "util/error.h"
#include "vm/console.h"
#include "vm/stop.h"

/* The state file gets its name last, when both files are whole. */
struct snapshot {
	const char *memory;
	const char *state;
};

static int flush_file(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int err = fd < 0 || fsync(fd) ? fail_errno(-errno, "cannot write %s", path) : 0;

	close(fd);
	return err;
}

static int save(const struct machine *machine, const struct snapshot *snapshot)
{
	g_autofree char *partial = g_strconcat(snapshot->state, ".partial", NULL);
	int fd = open(partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	struct qemu qemu;
	int err;

	if (fd < 0)
		return fail_errno(-errno, "cannot create %s", partial);
	notice("booting this kind of guest for the first time; later runs start from a snapshot");
	/* Guests may still be running from an old file. */
	unlink(snapshot->memory);
	err = qemu__start(&qemu, machine, QEMU_MEMORY_SAVED, snapshot->memory);
	err = err ?: qemu__wait_booted(&qemu);
	err = err ?: qemu__save(&qemu, fd);
	qemu__stop(&qemu);
	close(fd);
	err = err ?: flush_file(snapshot->memory);
	err = err ?: flush_file(partial);
	if (!err && rename(partial, snapshot->state))
		err = fail_errno(-errno, "cannot create %s", snapshot->state);
	if (err)
		unlink(snapshot->memory);
	return err;
}

static int restore(struct qemu *qemu, const struct machine *machine,
		   const struct snapshot *snapshot)
{
	int fd = open(snapshot->state, O_RDONLY | O_CLOEXEC);
	int err;

	if (fd < 0)
		return fail_errno(-errno, "cannot open %s", snapshot->state);
	err = qemu__start(qemu, machine, QEMU_MEMORY_RESTORED, snapshot->memory);
	err = err ?: qemu__restore(qemu, fd);
	close(fd);
	if (err && !stop__reason())
		unlink(snapshot->state);
	return err;
}

static int start_from_snapshot(struct qemu *qemu, const struct machine *machine,
			       const char *directory)
{
	g_autofree char *identity = machine__identity(machine);
	g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
	g_autofree char *memory = g_strdup_printf("%s/%.16s.memory", directory, key);
	g_autofree char *state = g_strdup_printf("%s/%.16s.state", directory, key);
	const struct snapshot snapshot = { memory, state };
	int lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = 0;

	if (lock < 0 || flock(lock, LOCK_EX))
		err = fail_errno(-errno, "cannot lock %s", directory);
	else if (access(state, R_OK) || access(memory, R_OK))
		err = save(machine, &snapshot);
	err = err ?: restore(qemu, machine, &snapshot);
	close(lock);
	return err;
}

int boot__guest(struct qemu *qemu, const struct machine *machine)
{
	g_autofree char *link = g_build_filename(machine->run_directory, "snapshots", NULL);
	g_autofree char *directory = g_file_read_link(link, NULL);
	int err;

	qemu->pid = 0;
	if (directory && !machine->options->cold) {
		err = start_from_snapshot(qemu, machine, directory);
		if (!err || stop__reason())
			return err;
		qemu__stop(qemu);
		console__keep(machine->console, machine->options->console);
		notice("%s; booting without a snapshot", error__text());
	}
	err = qemu__start(qemu, machine, QEMU_MEMORY_FRESH, NULL);
	return err ?: qemu__wait_booted(qemu);
}
