/* Runs netlink requests and indexes the attributes of their replies. */
#include <glib.h>
#include <string.h>

#include "recording/host/host_parts.h"

/* The kernel fills a dump's messages up to the reader's buffer, and to at most this. */
#define DUMP_BUFFER 32768

static int index_attribute(const struct nlattr *attribute, void *context)
{
	struct attributes *attributes = context;

	if (mnl_attr_get_type(attribute) < NETLINK_TYPES)
		attributes->of[mnl_attr_get_type(attribute)] = attribute;
	return MNL_CB_OK;
}

void attributes__of_message(struct attributes *attributes, const struct nlmsghdr *message,
			    size_t header_size)
{
	*attributes = (struct attributes){ 0 };
	mnl_attr_parse(message, (unsigned)header_size, index_attribute, attributes);
}

void attributes__of_nest(struct attributes *attributes, const struct nlattr *nest)
{
	*attributes = (struct attributes){ 0 };
	if (nest)
		mnl_attr_parse_nested(nest, index_attribute, attributes);
}

int64_t attributes__number(const struct attributes *attributes, int type, int64_t absent)
{
	const struct nlattr *attribute = attributes->of[type];
	size_t size = attribute ? mnl_attr_get_payload_len(attribute) : 0;

	if (size == sizeof(uint8_t))
		return mnl_attr_get_u8(attribute);
	return size == sizeof(uint32_t) ? mnl_attr_get_u32(attribute) : absent;
}

const char *attributes__text(const struct attributes *attributes, int type)
{
	const struct nlattr *attribute = attributes->of[type];

	if (!attribute || mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING))
		return NULL;
	return mnl_attr_get_str(attribute);
}

bool netlink__request(int protocol, uint16_t type, uint16_t flags, const void *payload, size_t size,
		      mnl_cb_t callback, void *context)
{
	struct mnl_socket *socket = mnl_socket_open2(protocol, SOCK_CLOEXEC);
	g_autofree char *buffer = g_malloc0(DUMP_BUFFER);
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	int status = MNL_CB_ERROR;

	if (!socket)
		return false;
	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	if (size)
		memcpy(mnl_nlmsg_put_extra_header(request, size), payload, size);
	if (mnl_socket_sendto(socket, request, request->nlmsg_len) > 0)
		status = MNL_CB_OK;
	while (status == MNL_CB_OK) {
		ssize_t got = mnl_socket_recvfrom(socket, buffer, DUMP_BUFFER);

		status = got > 0 ? mnl_cb_run(buffer, (size_t)got, 0, 0, callback, context) :
				   MNL_CB_ERROR;
	}
	mnl_socket_close(socket);
	return status == MNL_CB_STOP;
}
