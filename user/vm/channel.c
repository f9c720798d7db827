/* Frames messages and lines on the streams between verbtrace-vm, QEMU and the guest. */
#include "vm/channel.h"

#include <errno.h>
#include <glib.h>
#include <string.h>
#include <unistd.h>

#include "util/output.h"

#define HEADER_SIZE offsetof(struct message, data)

static int read_all(int fd, void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = TEMP_FAILURE_RETRY(read(fd, (char *)buffer + done, size - done));

		if (count <= 0)
			return -EPIPE;
		done += count;
	}
	return 0;
}

int channel__send(int fd, enum message_type type, const void *data, size_t size)
{
	struct message message;

	message.type = type;
	message.size = size;
	if (size)
		memcpy(message.data, data, size);
	return output__write(fd, &message, HEADER_SIZE + size) ? -EPIPE : 0;
}

int channel__receive(int fd, struct message *message)
{
	int err = read_all(fd, message, HEADER_SIZE);

	if (err)
		return err;
	if (message->size > MESSAGE_MAX)
		return -EPROTO;
	return read_all(fd, message->data, message->size);
}

char *channel__read_line(int fd)
{
	g_autoptr(GString) line = g_string_new(NULL);
	char byte;

	while (line->len < MESSAGE_MAX && !read_all(fd, &byte, 1)) {
		if (byte == '\n')
			return g_string_free(g_steal_pointer(&line), FALSE);
		g_string_append_c(line, byte);
	}
	return NULL;
}
