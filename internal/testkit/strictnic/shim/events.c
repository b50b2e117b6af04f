/*
 * Events that were taken and not acknowledged. The libraries wait for ever to
 * destroy what such an event concerns; the shim fails the call, so that a test ends.
 */
#include <rdma/rdma_cma.h>
#include <unistd.h>

#include "shim.h"

#define RDMACM(name) REAL(name, "RDMACM_1.0")

/* How long another thread has to acknowledge what it has just taken. */
#define GRACE_MS 1000

struct pending {
	struct pending *next;
	const void *object;
	uintptr_t event; /* what its acknowledgement names */
};

static struct pending *pending;

static void taken(const void *object, uintptr_t event)
{
	struct pending *entry = allocate(sizeof(*entry));
	LOCKED;

	*entry = (struct pending){.next = pending, .object = object, .event = event};
	pending = entry;
}

static void acknowledged(uintptr_t event)
{
	LOCKED;

	for (struct pending *entry = pending; entry; entry = entry->next) {
		if (entry->event == event) {
			UNLINK(pending, entry);
			free(entry);
			return;
		}
	}
}

static bool is_pending(const void *object)
{
	LOCKED;

	for (const struct pending *entry = pending; entry; entry = entry->next)
		if (entry->object == object)
			return true;
	return false;
}

int check_acknowledged(const void *object, const char *call)
{
	for (int waited = 0; is_pending(object); waited += 20) {
		if (waited >= GRACE_MS)
			return violation(EBUSY, "unacknowledged_event", "%s comes before an event's acknowledgement", call);
		usleep(20 * 1000);
	}
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **owner)
{
	int result = VERBS(ibv_get_cq_event)(channel, cq, owner);

	if (!result)
		taken(*cq, (uintptr_t)*cq);
	return result;
}

void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		acknowledged((uintptr_t)cq);
	VERBS(ibv_ack_cq_events)(cq, count);
}

/* Returns the queue that an event concerns, or NULL if that is the device or a port. */
static const void *queue_of(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return event->element.cq;
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
		return event->element.qp;
	default:
		return NULL;
	}
}

/* The caller may copy the event, so it is known by its contents. */
static uintptr_t name_of(const struct ibv_async_event *event)
{
	return (uintptr_t)queue_of(event) + 1 + event->event_type;
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	int result = VERBS(ibv_get_async_event)(context, event);

	if (!result)
		taken(queue_of(event) ? queue_of(event) : context, name_of(event));
	return result;
}

void ibv_ack_async_event(struct ibv_async_event *event)
{
	acknowledged(name_of(event));
	VERBS(ibv_ack_async_event)(event);
}

/* As an overloaded subnet administrator would. */
static void spoil_route(struct rdma_cm_event *event)
{
	LOCKED;

	if (event->event == RDMA_CM_EVENT_ROUTE_RESOLVED && nic.route_errors > 0) {
		nic.route_errors--;
		event->event = RDMA_CM_EVENT_ROUTE_ERROR;
		event->status = -ETIMEDOUT;
	}
}

int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **event)
{
	int result = RDMACM(rdma_get_cm_event)(channel, event);

	if (!result)
		spoil_route(*event);
	if (!result) /* a request counts against its listener */
		taken((*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST ? (*event)->listen_id : (*event)->id, (uintptr_t)*event);
	return result;
}

int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	acknowledged((uintptr_t)event);
	return RDMACM(rdma_ack_cm_event)(event);
}

int rdma_destroy_id(struct rdma_cm_id *id)
{
	return check_acknowledged(id, __func__) ? -1 : RDMACM(rdma_destroy_id)(id);
}
