/* The data path on a messaging library. */
#include "datapath.h"

#include <errno.h>

/* Bounds a poll while reports keep coming that complete nothing. */
#define MAX_REAPS 64

static void mark_due(struct ms_lane *lane)
{
	struct ms_endpoint *endpoint = lane->conn->endpoint;

	if (lane->due)
		return;
	lane->due = true;
	lane->next_due = endpoint->due;
	endpoint->due = lane;
}

static void mark_busy(struct ms_request **list)
{
	struct ms_request *request = *list;
	struct ms_conn *conn = request->lane->conn;

	*list = request->next_free;
	request->busy = true;
	__atomic_store_n(&conn->outstanding, conn->outstanding + 1, __ATOMIC_RELAXED);
}

/* A detached connection may be freed as soon as this has taken its last request. */
static void mark_free(struct ms_request *request)
{
	struct ms_lane *lane = request->lane;
	struct ms_request **list = request->receives ? &lane->free_receives : &lane->free_sends;

	request->busy = false;
	request->next_free = *list;
	*list = request;
	__atomic_store_n(&lane->conn->outstanding, lane->conn->outstanding - 1, __ATOMIC_RELEASE);
}

static void *queue_of(struct ms_lane *lane)
{
	return __atomic_load_n(&lane->queue, __ATOMIC_ACQUIRE);
}

/* Hands the library the messages that were posted, until it has no room. */
static inline int submit_sends(struct ms_lane *lane)
{
	struct ms_conn *conn = lane->conn;
	struct ms_library *library = conn->endpoint->library;
	void *queue = queue_of(lane);

	while (lane->submitted != lane->posted) {
		const struct rp_work *chain = &lane->chains[lane->submitted & conn->ring_mask];
		bool last = lane->begun + 1 == chain->count;
		struct ms_message message = {.op = chain->op, .size = chain->size};
		int result;

		if (!queue || !lane->free_sends)
			return -EAGAIN;
		message.tag = conn->peer_tag | (chain->size > conn->largest_pooled ? MS_EXACT : 0);
		message.until_delivered = last && (chain->until_delivered || chain->op == RP_WRITE);
		message.may_copy = chain->op == RP_SEND && !chain->until_delivered && chain->size <= conn->largest_copied;
		result = library->send(library, queue, &conn->route, &message, lane->free_sends);
		if (result < 0)
			return result;
		if (result == MS_COPIED)
			lane->finished++;
		else
			mark_busy(&lane->free_sends);
		lane->begun = last ? 0 : lane->begun + 1;
		lane->submitted += last;
	}
	return 0;
}

static int submit_receives(struct ms_lane *lane)
{
	struct ms_conn *conn = lane->conn;
	struct ms_library *library = conn->endpoint->library;
	bool is_pool = conn == conn->endpoint->pool;
	void *queue = queue_of(lane);

	while (lane->listening && lane->free_receives && (!is_pool || conn->outstanding < conn->asked)) {
		int result = queue ? library->receive(library, queue, &conn->route, lane->free_receives) : -EAGAIN;

		if (result)
			return result;
		mark_busy(&lane->free_receives);
	}
	return 0;
}

/* Messages may finish in any order, so a chain is done once as many have as it holds. */
static bool chain_is_done(const struct ms_lane *lane)
{
	return lane->reported != lane->submitted &&
	       lane->finished >= lane->chains[lane->reported & lane->conn->ring_mask].count;
}

static struct rp_completion report_chain(struct ms_lane *lane)
{
	const struct rp_work *chain = &lane->chains[lane->reported++ & lane->conn->ring_mask];

	lane->finished -= chain->count;
	return (struct rp_completion){.id = chain->id};
}

static int post(struct rp_conn *base, const struct rp_work *work)
{
	struct ms_conn *conn = (struct ms_conn *)base;
	struct ms_lane *lane = &conn->lanes[work->lane];
	int result;

	if (lane->failed)
		return -EPIPE;
	if (lane->posted - lane->reported > conn->ring_mask)
		return -ENOMEM;
	lane->chains[lane->posted++ & conn->ring_mask] = *work;
	result = submit_sends(lane);
	lane->last_id = work->id;
	mark_due(lane);
	return result == -EAGAIN ? 0 : result;
}

/* A lane keeps all its receives posted. Each is replaced at the next poll, which is after any reply has left. */
static int post_receives(struct rp_conn *base, uint32_t index, uint32_t count, uint64_t id)
{
	struct ms_conn *conn = (struct ms_conn *)base;
	struct ms_conn *pool = conn->endpoint->pool;
	struct ms_lane *lane = &conn->lanes[index];

	if (lane->listening)
		return 0;
	if (pool) {
		/* Of a link with large messages, only the untimed one is pooled. */
		conn->asked = conn->route.size <= conn->largest_pooled ? count : 1;
		pool->asked += conn->asked;
		mark_due(&pool->lanes[0]);
	}
	lane->listening = true;
	lane->last_id = lane->receive_id = id;
	conn->endpoint->listeners[ms_slot(conn->route.own_tag)] = conn;
	mark_due(lane);
	return 0;
}

static struct rp_completion fail(struct ms_lane *lane, enum rp_status status, const char *detail)
{
	lane->failed = true;
	return (struct rp_completion){lane->last_id, status, detail};
}

/* Does what is due, and returns how many completions that gave. */
static int serve_due_lanes(struct ms_endpoint *endpoint, struct rp_completion *out, int room)
{
	int count = 0;

	for (struct ms_lane **entry = &endpoint->due, *lane; count < room && (lane = *entry);) {
		int result = lane->failed ? 0 : submit_receives(lane);

		if (!lane->failed && !result)
			result = submit_sends(lane);
		if (result && result != -EAGAIN && lane->conn == endpoint->pool)
			return result;
		if (result == -EPIPE)
			out[count++] = fail(lane, RP_DISCONNECTED, "the peer closed the connection");
		else if (result && result != -EAGAIN)
			out[count++] = fail(lane, RP_LOCAL_ERROR, "the library refused a message");
		while (count < room && chain_is_done(lane))
			out[count++] = report_chain(lane);
		lane->due = result == -EAGAIN || chain_is_done(lane);
		if (lane->due)
			entry = &lane->next_due;
		else
			*entry = lane->next_due;
	}
	return count;
}

/* Returns whether the report gave a completion. */
static inline bool take(struct ms_endpoint *endpoint, const struct ms_report *report, struct rp_completion *out)
{
	struct ms_lane *lane = report->request->lane;
	bool ignored = lane->conn->detached || lane->failed;
	bool received = report->request->receives;

	if (!report->request->busy) /* EFA reports a failure once for each packet */
		return false;
	mark_free(report->request);
	if (ignored)
		return false;
	mark_due(lane);
	if (lane->conn == endpoint->pool) {
		struct ms_conn *conn = endpoint->listeners[ms_slot(report->tag)];

		if (report->status != RP_OK || !conn || conn->route.own_tag != (report->tag | MS_EXACT))
			return false;
		lane = &conn->lanes[0];
	}
	if (report->status != RP_OK) {
		*out = fail(lane, report->status, report->detail);
	} else if (received) {
		*out = (struct rp_completion){.id = lane->receive_id};
	} else {
		lane->finished++;
		if (!chain_is_done(lane))
			return false;
		*out = report_chain(lane);
	}
	return true;
}

static int poll_completions(struct rp_endpoint *base, struct rp_completion *out, int room)
{
	struct ms_endpoint *endpoint = (struct ms_endpoint *)base;
	int count = endpoint->due ? serve_due_lanes(endpoint, out, room) : 0;

	for (int reaps = 0; count >= 0 && count < room && reaps < MAX_REAPS; reaps++) {
		struct ms_report reports[RP_POLL_BATCH];
		int got = endpoint->library->reap(endpoint->library, reports, room - count);

		if (got < 0)
			return got;
		for (int i = 0; i < got; i++)
			count += take(endpoint, &reports[i], &out[count]);
		if (!got)
			__atomic_store_n(&endpoint->drains, endpoint->drains + 1, __ATOMIC_RELEASE);
		if (!got || count)
			break;
	}
	return count;
}

static int arm(struct rp_endpoint *base)
{
	struct ms_endpoint *endpoint = (struct ms_endpoint *)base;
	int result = endpoint->library->arm ? endpoint->library->arm(endpoint->library) : 0;

	endpoint->has_work = result == -EAGAIN;
	return endpoint->has_work ? 0 : result;
}

static void detach(struct rp_conn *base)
{
	struct ms_conn *conn = (struct ms_conn *)base;
	struct ms_endpoint *endpoint = conn->endpoint;

	conn->detached = true;
	if (endpoint->pool)
		endpoint->pool->asked -= conn->asked;
	endpoint->listeners[ms_slot(conn->route.own_tag)] = NULL;
	for (struct ms_lane **entry = &endpoint->due; *entry;) {
		if ((*entry)->conn == conn)
			*entry = (*entry)->next_due;
		else
			entry = &(*entry)->next_due;
	}
	for (uint32_t i = 0; endpoint->pool && i < conn->request_count; i++)
		if (conn->requests[i].busy && conn->requests[i].receives)
			endpoint->library->cancel(endpoint->library, conn->lanes[0].queue, &conn->requests[i]);
}

const struct rp_ops ms_ops = {post, post_receives, poll_completions, arm, detach};
