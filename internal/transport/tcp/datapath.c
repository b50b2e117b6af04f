/*
 * The seam's operations on TCP sockets. A frame is an 8-byte header, size and
 * flags in network order, and then that many bytes.
 */
#define _GNU_SOURCE
#include "datapath.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
	WANTS_RECEIPT = 1, /* the sender awaits delivery of this frame */
	IS_RECEIPT = 2,
};

struct header {
	uint32_t size, flags;
};

struct lane {
	struct tcp_conn *conn;
	int socket; /* -1 until adopted */
	int error;  /* the errno that ended it, or 0 */
	bool error_reported, awaits_room;
	struct lane *next_pending; /* in the endpoint's list of lanes with completions */
	bool pending;

	/* A ring of depth chains. The counters only grow: reported ≤ completed ≤ written ≤ posted. */
	struct rp_work *chains;
	uint64_t posted, written, completed, reported;
	uint32_t receipts_owed;
	struct header out; /* of the frame being written */
	size_t out_done, out_total;

	struct header in; /* of the frame being read */
	size_t in_done;
	uint64_t arrived, receives, last_id, receive_id;
};

struct tcp_conn {
	struct rp_conn base;
	struct tcp_endpoint *endpoint;
	uint32_t lane_count, depth, size;
	bool inspected;
	struct lane lanes[];
};

struct tcp_endpoint {
	struct rp_endpoint base;
	pthread_mutex_t lock; /* connections come and go on other threads */
	int epoll;
	struct lane *pending;
	uint8_t scratch[256 << 10];
};

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

static void mark_pending(struct lane *lane)
{
	if (lane->pending)
		return;
	lane->pending = true;
	lane->next_pending = lane->conn->endpoint->pending;
	lane->conn->endpoint->pending = lane;
}

static void fail(struct lane *lane, int error)
{
	lane->error = error;
	epoll_ctl(lane->conn->endpoint->epoll, EPOLL_CTL_DEL, lane->socket, NULL);
	mark_pending(lane);
}

static void await_room(struct lane *lane, bool await)
{
	struct epoll_event event = {.events = EPOLLIN | (await ? EPOLLOUT : 0), .data.ptr = lane};

	if (lane->awaits_room != await && epoll_ctl(lane->conn->endpoint->epoll, EPOLL_CTL_MOD, lane->socket, &event))
		fail(lane, errno);
	lane->awaits_room = await;
}

/* Chooses the next frame to write, and says whether there is one. */
static bool begin_frame(struct lane *lane)
{
	const struct rp_work *chain = &lane->chains[lane->written % lane->conn->depth];

	if (lane->receipts_owed)
		lane->out = (struct header){0, htonl(IS_RECEIPT)};
	else if (lane->written < lane->posted)
		lane->out = (struct header){htonl(chain->size), htonl(chain->count == 1 && chain->until_delivered ? WANTS_RECEIPT : 0)};
	else
		return false;
	lane->out_done = 0;
	lane->out_total = sizeof(lane->out) + ntohl(lane->out.size);
	return true;
}

static void end_frame(struct lane *lane)
{
	struct rp_work *chain = &lane->chains[lane->written % lane->conn->depth];

	if (ntohl(lane->out.flags) & IS_RECEIPT) {
		lane->receipts_owed--;
	} else if (--chain->count == 0) {
		lane->written++;
		if (!chain->until_delivered) {
			lane->completed++;
			mark_pending(lane);
		}
	}
}

static void flush(struct lane *lane)
{
	while (!lane->error && (lane->out_done < lane->out_total || begin_frame(lane))) {
		size_t of_header = least(lane->out_done, sizeof(lane->out)), of_body = lane->out_done - of_header;
		struct iovec parts[] = {
			{(uint8_t *)&lane->out + of_header, sizeof(lane->out) - of_header},
			{lane->conn->base.source + of_body, ntohl(lane->out.size) - of_body},
		};
		ssize_t sent = sendmsg(lane->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);

		if (sent >= 0 && (lane->out_done += (size_t)sent) == lane->out_total) {
			end_frame(lane);
		} else if (sent >= 0 || errno == EAGAIN) {
			await_room(lane, true);
			return;
		} else if (errno != EINTR) {
			fail(lane, errno);
		}
	}
	if (!lane->error)
		await_room(lane, false);
}

static void take_frame(struct lane *lane)
{
	uint32_t flags = ntohl(lane->in.flags);

	if (!(flags & IS_RECEIPT)) {
		lane->arrived++;
		lane->receipts_owed += flags & WANTS_RECEIPT;
	} else if (lane->completed < lane->written) {
		lane->completed++;
	} else {
		fail(lane, EPROTO);
	}
	lane->in_done = 0;
	mark_pending(lane);
}

static void parse(struct lane *lane, const uint8_t *bytes, size_t count)
{
	while (count && !lane->error) {
		bool in_header = lane->in_done < sizeof(lane->in);
		size_t end = sizeof(lane->in) + (in_header ? 0 : ntohl(lane->in.size));
		size_t taken = least(count, end - lane->in_done);

		if (in_header)
			memcpy((uint8_t *)&lane->in + lane->in_done, bytes, taken);
		else if (lane->conn->inspected)
			memcpy(lane->conn->base.sink + lane->in_done - sizeof(lane->in), bytes, taken);
		bytes += taken;
		count -= taken;
		if ((lane->in_done += taken) < sizeof(lane->in))
			continue;
		if (ntohl(lane->in.size) > lane->conn->size)
			fail(lane, EPROTO);
		else if (lane->in_done == sizeof(lane->in) + ntohl(lane->in.size))
			take_frame(lane);
	}
}

static void read_some(struct tcp_endpoint *endpoint, struct lane *lane)
{
	ssize_t count = recv(lane->socket, endpoint->scratch, sizeof(endpoint->scratch), 0);

	if (count > 0)
		parse(lane, endpoint->scratch, (size_t)count);
	else if (count == 0)
		fail(lane, EPIPE);
	else if (errno != EAGAIN && errno != EINTR)
		fail(lane, errno);
}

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
		flush(lane);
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
		mark_pending(lane);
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
		*out = (struct rp_completion){lane->last_id, lane->error == EPROTO ? RP_REMOTE_ERROR : RP_DISCONNECTED, describe(lane->error)};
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
			read_some(endpoint, events[i].data.ptr);
		flush(events[i].data.ptr);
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

static const struct rp_ops ops = {post, post_receives, poll_completions, arm};

struct tcp_endpoint *tcp_endpoint_new(void)
{
	struct tcp_endpoint *endpoint = calloc(1, sizeof(*endpoint));

	if (!endpoint)
		return NULL;
	if ((endpoint->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0) {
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

struct tcp_conn *tcp_conn_new(struct tcp_endpoint *endpoint, uint32_t lanes, uint32_t depth, uint32_t size, bool inspected)
{
	size_t head = sizeof(struct tcp_conn) + lanes * sizeof(struct lane);
	size_t rings = (size_t)lanes * depth * sizeof(struct rp_work), sink_offset = inspected ? size : 0;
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
