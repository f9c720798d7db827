/* Sends commands to QEMU's monitor and picks their replies from among its events. */
#include "vm/qmp.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "util/error.h"
#include "util/json.h"
#include "vm/channel.h"

static void send_text(int monitor, char *text, int fd)
{
	union {
		char bytes[CMSG_SPACE(sizeof(int))];
		struct cmsghdr header;
	} control = { 0 };
	struct iovec part = { text, strlen(text) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	if (fd >= 0) {
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	/* A failure shows as a missing reply. */
	sendmsg(monitor, &message, MSG_NOSIGNAL);
}

int qmp__call(int monitor, const char *command, json_t *arguments, int fd, json_t **reply)
{
	json_auto_t *request = json_pack("{s:s,s:o*}", "execute", command, "arguments", arguments);
	g_autofree char *text = json_dumps(request, JSON_COMPACT);

	send_text(monitor, text, fd);
	for (;;) {
		g_autofree char *line = channel__read_line(monitor);
		json_auto_t *answer = line ? json_loads(line, 0, NULL) : NULL;

		if (!answer)
			return fail(-EPIPE, "QEMU ended during '%s'", command);
		if (json__at(answer, "error"))
			return fail(-EIO, "QEMU refused '%s': %s", command,
				    json__text(answer, "error.desc", "no reason given"));
		if (!json__at(answer, "return"))
			continue;
		if (reply)
			*reply = json_incref(json__at(answer, "return"));
		return 0;
	}
}
