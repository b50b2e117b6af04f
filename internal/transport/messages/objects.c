/* Makes endpoints and connections. */
#include <stdlib.h>

#include "datapath.h"

struct ms_endpoint *ms_endpoint_new(struct ms_library *library)
{
	struct ms_endpoint *endpoint = calloc(1, sizeof(*endpoint));

	if (endpoint) {
		endpoint->base.ops = &ms_ops;
		endpoint->base.always_armed = endpoint->base.polls_in_part = true;
		endpoint->library = library;
	}
	return endpoint;
}

struct ms_conn *ms_conn_new(struct ms_endpoint *endpoint, uint32_t lanes, uint32_t sends, uint32_t receives)
{
	size_t ring = 1;
	size_t requests = (size_t)lanes * (sends + receives);
	size_t head = sizeof(struct ms_conn) + lanes * sizeof(struct ms_lane);
	struct ms_conn *conn;

	while (ring < sends)
		ring *= 2;
	conn = calloc(1, head + requests * sizeof(struct ms_request) + lanes * ring * sizeof(struct rp_work));
	if (!conn)
		return NULL;
	conn->route.base.ops = &ms_ops;
	conn->endpoint = endpoint;
	conn->ring_mask = (uint32_t)ring - 1;
	conn->lane_count = lanes;
	conn->request_count = (uint32_t)requests;
	conn->requests = (struct ms_request *)((char *)conn + head);
	for (uint32_t i = 0; i < lanes; i++) {
		conn->lanes[i].conn = conn;
		conn->lanes[i].chains = (struct rp_work *)(conn->requests + requests) + i * ring;
	}
	for (size_t i = 0; i < requests; i++) {
		struct ms_request *request = &conn->requests[i];
		struct ms_request **list;

		request->lane = &conn->lanes[i / (sends + receives)];
		request->receives = i % (sends + receives) >= sends;
		list = request->receives ? &request->lane->free_receives : &request->lane->free_sends;
		request->next_free = *list;
		*list = request;
	}
	return conn;
}

void ms_lane_open(struct ms_conn *conn, uint32_t lane, void *queue)
{
	__atomic_store_n(&conn->lanes[lane].queue, queue, __ATOMIC_RELEASE);
}

void ms_endpoint_share(struct ms_endpoint *endpoint, struct ms_conn *conn, void *queue)
{
	conn->route.own_tag = 0;
	conn->route.ignored = ((UINT64_C(1) << MS_TAG_BITS) - 1) & ~(uint64_t)MS_EXACT;
	conn->lanes[0].queue = queue;
	conn->lanes[0].listening = conn->lanes[0].due = true;
	conn->asked = MS_POOL_SPARE;
	endpoint->due = &conn->lanes[0];
	endpoint->pool = conn;
}
