/* The data path on TCP sockets. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "lane.h"

static int post(struct rp_conn *base, const struct rp_work *work)
{
	struct tcp_conn *conn = (struct tcp_conn *)base;
	struct lane *lane = &conn->lanes[work->lane];
	int result = 0;

	pthread_mutex_lock(&conn->endpoint->lock);
	if (work->op != RP_SEND) {
		result = -EOPNOTSUPP;
	} else if (lane->error || lane->socket < 0) {
		result = -EPIPE;
	} else if (lane->posted - lane->reported == conn->depth) {
		result = -ENOMEM;
	} else {
		lane->chains[lane->posted++ % conn->depth] = *work;
		lane->last_id = work->id;
		tcp_flush(lane);
	}
	pthread_mutex_unlock(&conn->endpoint->lock);
	return result;
}

static int post_receives(struct rp_conn *base, uint32_t index, uint32_t count, uint64_t id)
{
	struct tcp_conn *conn = (struct tcp_conn *)base;
	struct lane *lane = &conn->lanes[index];

	pthread_mutex_lock(&conn->endpoint->lock);
	lane->receives += count;
	lane->last_id = lane->receive_id = id;
	if (lane->arrived)
		tcp_mark_pending(lane);
	pthread_mutex_unlock(&conn->endpoint->lock);
	return 0;
}

static const char *describe(int error)
{
	switch (error) {
	case EPROTO:
		return "the peer sent a malformed frame";
	case ETIMEDOUT:
	case EHOSTUNREACH:
	case ENETUNREACH:
		return "TCP gave up on reaching the peer";
	default:
		return "the peer closed the connection";
	}
}

static bool next_completion(struct lane *lane, struct rp_completion *out)
{
	if (lane->reported < lane->completed) {
		*out = (struct rp_completion){.id = lane->chains[lane->reported++ % lane->conn->depth].id};
	} else if (lane->arrived && lane->receives) {
		lane->arrived--;
		lane->receives--;
		*out = (struct rp_completion){.id = lane->receive_id};
	} else if (lane->error && !lane->error_reported && lane->last_id) {
		lane->error_reported = true;
		*out = (struct rp_completion){
			.id = lane->last_id,
			.status = lane->error == EPROTO ? RP_REMOTE_ERROR : RP_DISCONNECTED,
			.detail = describe(lane->error),
		};
	} else {
		return false;
	}
	return true;
}

static int collect(struct tcp_endpoint *endpoint, struct rp_completion *out, int room)
{
	int count = 0;

	for (struct lane *lane; count < room && (lane = endpoint->pending);) {
		if (next_completion(lane, &out[count])) {
			count++;
		} else {
			lane->pending = false;
			endpoint->pending = lane->next_pending;
		}
	}
	return count;
}

static int poll_completions(struct rp_endpoint *base, struct rp_completion *out, int room)
{
	struct tcp_endpoint *endpoint = (struct tcp_endpoint *)base;
	struct epoll_event events[RP_POLL_BATCH];
	int count;

	pthread_mutex_lock(&endpoint->lock);
	count = epoll_wait(endpoint->epoll, events, RP_POLL_BATCH, 0);
	for (int i = 0; i < count; i++) {
		if (events[i].events & ~(uint32_t)EPOLLOUT)
			tcp_read_some(endpoint, events[i].data.ptr);
		tcp_flush(events[i].data.ptr);
	}
	count = count < 0 && errno != EINTR ? -errno : collect(endpoint, out, room);
	pthread_mutex_unlock(&endpoint->lock);
	return count;
}

/* The epoll descriptor needs no arming. */
static int arm(struct rp_endpoint *base)
{
	(void)base;
	return 0;
}

static const struct rp_ops ops = {post, post_receives, poll_completions, arm, NULL};

struct tcp_endpoint *tcp_endpoint_new(void)
{
	struct tcp_endpoint *endpoint = calloc(1, sizeof(*endpoint));

	if (!endpoint)
		return NULL;
	endpoint->epoll = epoll_create1(EPOLL_CLOEXEC);
	if (endpoint->epoll < 0) {
		free(endpoint);
		return NULL;
	}
	endpoint->base.ops = &ops;
	pthread_mutex_init(&endpoint->lock, NULL);
	return endpoint;
}

int tcp_endpoint_fd(const struct tcp_endpoint *endpoint)
{
	return endpoint->epoll;
}

void tcp_endpoint_free(struct tcp_endpoint *endpoint)
{
	close(endpoint->epoll);
	pthread_mutex_destroy(&endpoint->lock);
	free(endpoint);
}

struct tcp_conn *tcp_conn_new(struct tcp_endpoint *endpoint, uint32_t lanes, uint32_t depth, uint32_t size,
			      bool inspected)
{
	size_t head = sizeof(struct tcp_conn) + lanes * sizeof(struct lane);
	size_t rings = (size_t)lanes * depth * sizeof(struct rp_work);
	size_t sink_offset = inspected ? size : 0;
	struct tcp_conn *conn = calloc(1, head + rings + sink_offset + size);
	uint8_t *source;

	if (!conn)
		return NULL;
	source = (uint8_t *)conn + head + rings;
	*conn = (struct tcp_conn){{&ops, source, source + sink_offset}, endpoint, lanes, depth, size, inspected};
	for (uint32_t i = 0; i < lanes; i++) {
		conn->lanes[i].conn = conn;
		conn->lanes[i].socket = -1;
		conn->lanes[i].chains = (struct rp_work *)((uint8_t *)conn + head) + (size_t)i * depth;
	}
	return conn;
}

int tcp_conn_adopt(struct tcp_conn *conn, uint32_t index, int socket)
{
	struct lane *lane = &conn->lanes[index];
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = lane};
	int result;

	pthread_mutex_lock(&conn->endpoint->lock);
	lane->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
	result = lane->socket < 0 ? -1 : epoll_ctl(conn->endpoint->epoll, EPOLL_CTL_ADD, lane->socket, &event);
	pthread_mutex_unlock(&conn->endpoint->lock);
	return result;
}

int tcp_conn_socket(const struct tcp_conn *conn, uint32_t index)
{
	return conn->lanes[index].socket;
}

void tcp_conn_free(struct tcp_conn *conn)
{
	struct tcp_endpoint *endpoint = conn->endpoint;

	pthread_mutex_lock(&endpoint->lock);
	for (struct lane **entry = &endpoint->pending; *entry;) {
		if ((*entry)->conn == conn)
			*entry = (*entry)->next_pending;
		else
			entry = &(*entry)->next_pending;
	}
	for (uint32_t i = 0; i < conn->lane_count; i++) {
		if (conn->lanes[i].socket < 0)
			continue;
		/* Closing alone would not do if a forked child held the socket. */
		epoll_ctl(endpoint->epoll, EPOLL_CTL_DEL, conn->lanes[i].socket, NULL);
		close(conn->lanes[i].socket);
	}
	pthread_mutex_unlock(&endpoint->lock);
	free(conn);
}
