/* What cgo cannot reach in libibverbs by itself: macros and unions. */
#ifndef VERBS_WRAPPERS_H
#define VERBS_WRAPPERS_H

#include <infiniband/verbs.h>
#include <stdlib.h>

/* The package exports these as plain numbers. */
_Static_assert(IBV_ACCESS_REMOTE_WRITE == 1 << 1 && IBV_ACCESS_REMOTE_READ == 1 << 2 &&
	       IBV_ACCESS_REMOTE_ATOMIC == 1 << 3 && IBV_ACCESS_RELAXED_ORDERING == 1 << 20, "Access");
_Static_assert(IBV_WC_WR_FLUSH_ERR == 5 && IBV_WC_REM_ACCESS_ERR == 10 && IBV_WC_RETRY_EXC_ERR == 12 &&
	       IBV_WC_RNR_RETRY_EXC_ERR == 13, "CompletionError");

static inline int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_query_port(context, port, attr);
}

static inline struct ibv_mr *register_memory(struct ibv_pd *pd, void *start, size_t length, unsigned int access)
{
	return ibv_reg_mr(pd, start, length, access);
}

/* A request without bytes has no buffer, since some devices read a length of 0 as 2 GiB. */
static inline int post_send(struct ibv_qp *qp, uint64_t id, enum ibv_wr_opcode opcode, unsigned int flags,
			    struct ibv_sge buffer, uint64_t remote_address, uint32_t remote_key)
{
	struct ibv_send_wr *rejected;
	struct ibv_send_wr request = {
		.wr_id = id,
		.sg_list = &buffer,
		.num_sge = buffer.length > 0,
		.opcode = opcode,
		.send_flags = flags,
		.wr.rdma = {.remote_addr = remote_address, .rkey = remote_key},
	};

	/* siw takes a read's buffer from an earlier request if it is given none. */
	if (opcode == IBV_WR_RDMA_READ && qp->context->device->transport_type == IBV_TRANSPORT_IWARP)
		request.num_sge = 1;
	return ibv_post_send(qp, &request, &rejected);
}

static inline int post_receive(struct ibv_qp *qp, uint64_t id, struct ibv_sge buffer)
{
	struct ibv_recv_wr *rejected;
	struct ibv_recv_wr request = {.wr_id = id, .sg_list = &buffer, .num_sge = buffer.length > 0};

	return ibv_post_recv(qp, &request, &rejected);
}

/* Takes and acknowledges one event. Returns 0, or -1 with errno set. */
static inline int take_async_event(struct ibv_context *context, int *type, int *port)
{
	struct ibv_async_event event;

	if (ibv_get_async_event(context, &event))
		return -1;
	*type = event.event_type;
	*port = event.element.port_num;
	ibv_ack_async_event(&event);
	return 0;
}

/* Takes and acknowledges one event. Returns 0, or -1 with errno set. */
static inline int take_cq_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(channel, &cq, &context))
		return -1;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

#endif
