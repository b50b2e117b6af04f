/*
 * Messages on a TCP socket. A frame is an 8-byte header, size and flags in
 * network order, and then that many bytes.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "lane.h"

enum {
	WANTS_RECEIPT = 1, /* the sender awaits delivery of this frame */
	IS_RECEIPT = 2,
};

static size_t least(size_t a, size_t b)
{
	return a < b ? a : b;
}

void tcp_mark_pending(struct lane *lane)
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
	tcp_mark_pending(lane);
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
	bool wants_receipt = chain->count == 1 && chain->until_delivered; /* count is what is left to write */

	if (lane->receipts_owed)
		lane->out = (struct header){0, htonl(IS_RECEIPT)};
	else if (lane->written < lane->posted)
		lane->out = (struct header){htonl(chain->size), htonl(wants_receipt ? WANTS_RECEIPT : 0)};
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
			tcp_mark_pending(lane);
		}
	}
}

void tcp_flush(struct lane *lane)
{
	while (!lane->error && (lane->out_done < lane->out_total || begin_frame(lane))) {
		size_t of_header = least(lane->out_done, sizeof(lane->out));
		size_t of_body = lane->out_done - of_header;
		struct iovec parts[] = {
			{(uint8_t *)&lane->out + of_header, sizeof(lane->out) - of_header},
			{lane->conn->base.source + of_body, ntohl(lane->out.size) - of_body},
		};
		ssize_t sent = sendmsg(lane->socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);

		if (sent > 0)
			lane->out_done += (size_t)sent;
		if (lane->out_done == lane->out_total) {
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
	tcp_mark_pending(lane);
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
		lane->in_done += taken;
		if (lane->in_done < sizeof(lane->in))
			continue;
		if (ntohl(lane->in.size) > lane->conn->size)
			fail(lane, EPROTO);
		else if (lane->in_done == sizeof(lane->in) + ntohl(lane->in.size))
			take_frame(lane);
	}
}

void tcp_read_some(struct tcp_endpoint *endpoint, struct lane *lane)
{
	ssize_t count = recv(lane->socket, endpoint->scratch, sizeof(endpoint->scratch), 0);

	if (count > 0)
		parse(lane, endpoint->scratch, (size_t)count);
	else if (count == 0)
		fail(lane, EPIPE);
	else if (errno != EAGAIN && errno != EINTR)
		fail(lane, errno);
}
