#ifndef MS_DATAPATH_H
#define MS_DATAPATH_H

#include "library.h"

/*
 * On a shared queue, a tag is, from its top bit down: a nonce 32, the link's slot
 * 15, and MS_EXACT. Some libraries have no more than those 48 bits.
 *
 * Small messages land in a pool of receives that match every link. So they are
 * matched at once, however many links there are, and one that comes after its
 * link has closed is dropped instead of waiting in the library for good.
 *
 * A library uses its receives in turn, so after a pause each message of a large pool
 * would land on a cold one. The pool therefore holds only as many as its links ask for.
 */
#define MS_EXACT 1 /* it is for the link's own receives, and not the pool's */
#define MS_SLOT_BITS 15
#define MS_TAG_BITS 48
#define MS_POOLED_SIZE 4096
#define MS_POOL_SPARE 2 /* receives for the messages of closed links */

struct ms_lane {
	struct ms_conn *conn;
	void *queue; /* the library's; NULL until it is connected */
	struct ms_lane *next_due;
	bool due; /* in the endpoint's list of lanes with something to do */
	bool failed;

	/* A ring of chains. The counters only grow: reported ≤ submitted ≤ posted. */
	struct rp_work *chains;
	uint32_t posted, submitted, reported;
	uint32_t begun;	   /* messages submitted of the next chain */
	uint32_t finished; /* messages done, of chains not yet reported */

	bool listening;
	uint64_t receive_id, last_id;
	struct ms_request *free_sends, *free_receives;
};

struct ms_conn {
	struct ms_route route;
	struct ms_endpoint *endpoint;
	uint64_t peer_tag;
	uint32_t largest_pooled, largest_copied;
	uint32_t ring_mask, lane_count, request_count;
	uint32_t asked;	      /* receives that it wants of the pool; the pool's own is the sum */
	uint32_t outstanding; /* requests that the library has; Go reads it atomically */
	bool detached;
	struct ms_request *requests;
	struct ms_lane lanes[];
};

struct ms_endpoint {
	struct rp_endpoint base;
	struct ms_library *library;
	struct ms_conn *pool; /* NULL unless the queue is shared */
	struct ms_lane *due;
	bool has_work;	 /* the last arm found work to do */
	uint64_t drains; /* how often the library had nothing to report; Go reads it atomically */
	struct ms_conn *listeners[1 << MS_SLOT_BITS];
};

extern const struct rp_ops ms_ops;

static inline uint32_t ms_slot(uint64_t tag)
{
	return tag >> 1 & ((1 << MS_SLOT_BITS) - 1);
}

/* Any thread may call these. The _new functions return a block for free(), or NULL. */

struct ms_endpoint *ms_endpoint_new(struct ms_library *library);
struct ms_conn *ms_conn_new(struct ms_endpoint *endpoint, uint32_t lanes, uint32_t sends, uint32_t receives);
/* Lets the rail's thread use a lane, and all that was set before. */
void ms_lane_open(struct ms_conn *conn, uint32_t lane, void *queue);

/* Makes conn the pool. It must come before the first poll. */
void ms_endpoint_share(struct ms_endpoint *endpoint, struct ms_conn *conn, void *queue);

#endif
