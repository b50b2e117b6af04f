/* What the device says of itself, and the hooks that put the shim on its data path. */
#include "shim.h"

struct ibv_context_ops provider;

static int (*provider_query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);

static int strict_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, size_t size)
{
	int result = provider_query_port(context, port, attr, size);

	while (!result && mtu_bytes(attr->active_mtu) > nic.mtu_bytes)
		attr->active_mtu--;
	return result;
}

/* Posts, polls and port queries are inline calls through the context, with no symbol to hide. */
struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context = VERBS(ibv_open_device)(device);
	LOCKED;

	if (!context)
		return NULL;
	if (!provider_query_port) {
		provider = context->ops;
		provider_query_port = verbs_get_ctx(context)->query_port;
	}
	context->ops.post_send = strict_post_send;
	context->ops.post_recv = strict_post_recv;
	context->ops.poll_cq = strict_poll_cq;
	verbs_get_ctx(context)->query_port = strict_query_port;
	return context;
}

int ibv_close_device(struct ibv_context *context)
{
	return check_acknowledged(context, __func__) ? -1 : VERBS(ibv_close_device)(context);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	int result = VERBS(ibv_query_device)(context, attr);

	if (result)
		return result;
	attr->max_qp_rd_atom = least(attr->max_qp_rd_atom, nic.reads);
	attr->max_qp_init_rd_atom = least(attr->max_qp_init_rd_atom, nic.reads);
	if (!nic.atomics)
		attr->atomic_cap = IBV_ATOMIC_NONE;
	return 0;
}
