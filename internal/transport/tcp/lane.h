/* What the data path (datapath.c) and the framing (frames.c) share. */
#ifndef TCP_LANE_H
#define TCP_LANE_H

#include <pthread.h>

#include "datapath.h"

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

/* Each needs the endpoint's lock. */

/* Lists the lane among those that may have completions. */
void tcp_mark_pending(struct lane *lane);
/* Writes frames until none is left or the socket is full. */
void tcp_flush(struct lane *lane);
void tcp_read_some(struct tcp_endpoint *endpoint, struct lane *lane);

#endif
