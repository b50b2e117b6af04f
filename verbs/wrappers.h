/* What cgo cannot reach in libibverbs by itself: macros and unions. */
#ifndef VERBS_WRAPPERS_H
#define VERBS_WRAPPERS_H

#include <infiniband/verbs.h>
#include <stdlib.h>

static inline int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr)
{
	return ibv_query_port(context, port, attr);
}

static inline struct ibv_mr *register_memory(struct ibv_pd *pd, void *start, size_t length, unsigned int access)
{
	return ibv_reg_mr(pd, start, length, access);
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
