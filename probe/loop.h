/*
 * The timed loops. A port has one endpoint of its transport, and one scheduler
 * that runs all of its links over that. Each link is a resumable state machine,
 * so one that has to wait never holds up another.
 * One thread at a time calls these
 * functions, except where noted. Times are nanoseconds.
 */
#ifndef RP_LOOP_H
#define RP_LOOP_H

#include <stdlib.h>

#include "transport.h"

enum rp_loop_kind {
	RP_SAMPLE, /* times one operation after another */
	RP_ECHO,   /* answers a ping-pong */
	RP_STREAM, /* keeps a window of messages in flight, and takes the peer's */
};

/* The settings of a link, which never change. */
struct rp_plan {
	enum rp_loop_kind loop;
	enum rp_op op;
	bool initiator;
	bool ping_pong; /* a sample ends with the peer's reply */
	bool sends_opener;	/* a run begins with an untimed message that wakes the peer */
	bool sends_closer;	/* and ends with one that lets the peer sleep */
	enum rp_op untimed_op;
	uint32_t untimed_size;
	uint32_t size;
	uint64_t count; /* samples, or messages */
	uint32_t lanes;
	uint32_t depth;	   /* sends in flight on a lane */
	uint32_t chain;	   /* messages to a post */
	uint32_t receives; /* kept posted on a lane */
	uint64_t timeout;
	uint64_t spin; /* how long after its last progress a run is polled for */
	uint64_t max_duration;
	uint64_t min_pause; /* a shorter gap between a stream's polls is no pause of the host */
};

/* Marks a sample whose answer came as soon as this thread had let another one run. */
#define RP_SHARED_CPU (-1)

enum rp_state { RP_IDLE, RP_READY, RP_WAITING, RP_FINISHED, RP_STATES };

struct rp_lane {
	uint32_t window;
	uint32_t in_flight;
};

struct rp_link {
	struct rp_plan plan;
	const struct rp_loop *loop;
	struct rp_conn *conn;
	uint64_t tag; /* the part of an id that finds this link */

	enum rp_state state;
	struct rp_link *prev, *next; /* in the scheduler's list for that state */
	bool started;		    /* somebody awaits its result */
	bool untimed; /* its message is the untimed first one (opener) or last one (closer) */
	bool unusable; /* failed or stopped: work may be outstanding, so it cannot run again */

	uint64_t progress_at; /* the first clock reading after its last post or completion */
	uint64_t slow_after;  /* how long a healthy wait lasts at most */
	uint64_t posted_at;

	/* The result. */
	bool failed; /* status alone may be from after the run had ended */
	enum rp_status status;
	const char *detail;
	int error;	    /* an errno, or 0 */
	uint64_t done;	    /* samples or messages; any thread may read it atomically */
	uint64_t arrivals;  /* messages that a stream has ever received; likewise */
	int64_t *samples;   /* plan.count round trips */
	int64_t *not_polling; /* the part of each in which this host was not polling, or RP_SHARED_CPU */
	uint64_t duration;  /* of a stream */
	uint64_t starved;   /* of that, time with an empty window while this host was not polling */

	/* Only the loops use these. */
	uint64_t sequence;
	uint64_t answered; /* in this run */
	uint32_t awaited;
	uint64_t unposted, in_flight;
	uint64_t burst_since, burst_left, starved_until, worked_before;
	struct rp_lane lanes[];
};

struct rp_list {
	struct rp_link *first, *last;
};

struct rp_slot {
	struct rp_link *link;
	uint16_t generation; /* tells a late completion of an earlier link */
};

struct rp_scheduler {
	struct rp_endpoint *endpoint;
	struct rp_list links[RP_STATES];
	struct rp_slot *slots;
	uint32_t slot_count;
	uint32_t listeners; /* links that keep receives posted */

	/* Where software moves the messages. */
	bool needs_polling;
	uint64_t poll_until;	      /* it does not sleep before this */
	uint64_t active_at;	      /* the last poll that followed a post, or found something */
	bool gave_way;		      /* just before this poll, another thread had the CPU */
	uint64_t worked, cpu_at_resume; /* CPU time in earlier calls to advance, and the thread's as this one began */

	uint64_t now;	  /* the last clock reading */
	uint64_t empty_at; /* when the queue was last known to be empty */
	bool drained;	  /* the last poll emptied the queue */
	uint64_t wake_at; /* while asleep; else 0 */
	int error;	  /* errno of a failed poll or arm */
	bool interrupted;
};

/* What a kind of loop does. */
struct rp_loop {
	/* Takes the next step of a link that is READY. It is WAITING meanwhile. */
	void (*issue)(struct rp_scheduler *sched, struct rp_link *link);
	/* Takes a successful completion of count messages. */
	void (*sent)(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane, uint32_t count);
	void (*received)(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane);
};

extern const struct rp_loop rp_sample_loop, rp_echo_loop, rp_stream_loop;

/* For Go. */

struct rp_scheduler *rp_scheduler_new(struct rp_endpoint *endpoint, bool needs_polling);
void rp_scheduler_free(struct rp_scheduler *sched);
/* While interrupted is true, advance returns as soon as it can. Any thread may call it. */
void rp_scheduler_interrupt(struct rp_scheduler *sched, bool interrupted);
/*
 * Runs everything that can run. Returns how long to wait on the endpoint before
 * the next call: 0 for not at all, and -1 for as long as nothing happens.
 */
int64_t rp_scheduler_advance(struct rp_scheduler *sched);
/* Keeps the scheduler polling for this long, in place of what was last asked. */
void rp_scheduler_keep_polling(struct rp_scheduler *sched, uint64_t duration);
/* Makes the first FINISHED link idle and returns it, or returns NULL. */
struct rp_link *rp_scheduler_take_finished(struct rp_scheduler *sched);

/* Posts the link's receives. Returns NULL if memory is short. */
struct rp_link *rp_link_attach(struct rp_scheduler *sched, struct rp_conn *conn, const struct rp_plan *plan);
void rp_link_detach(struct rp_scheduler *sched, struct rp_link *link);
void rp_link_start(struct rp_scheduler *sched, struct rp_link *link, uint64_t slow_after);
/* Ends a started run with what it has so far. */
void rp_link_stop(struct rp_scheduler *sched, struct rp_link *link);
uint64_t rp_link_progress(const struct rp_link *link);
/* Once a message is counted here, its bytes are in the sink. Any thread may call it. */
uint64_t rp_link_arrivals(const struct rp_link *link);

/* For the loops. */

/* The CPU time that the scheduler has had since it was told to keep polling, or 0. */
uint64_t rp_worked(const struct rp_scheduler *sched);
void rp_move(struct rp_scheduler *sched, struct rp_link *link, enum rp_state state);
void rp_finish(struct rp_scheduler *sched, struct rp_link *link);
void rp_fail(struct rp_scheduler *sched, struct rp_link *link, enum rp_status status, const char *detail);
/* Fails the run if result, from a post, is an error. Returns whether it is not. */
bool rp_posted(struct rp_scheduler *sched, struct rp_link *link, int result);
bool rp_post_receives(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane, uint32_t count);

/* An id is, from its top bit down: generation 16, slot 20, lane 10, count 18. A receive has count 0. */
#define RP_SLOT_BITS 20
#define RP_LANE_BITS 10
#define RP_COUNT_BITS 18

static inline uint64_t rp_id(const struct rp_link *link, uint32_t lane, uint32_t count)
{
	return link->tag << (RP_LANE_BITS + RP_COUNT_BITS) | (uint64_t)lane << RP_COUNT_BITS | count;
}

static inline void rp_set_done(struct rp_link *link, uint64_t done)
{
	__atomic_store_n(&link->done, done, __ATOMIC_RELAXED);
}

static inline uint64_t rp_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline uint64_t rp_max(uint64_t a, uint64_t b) { return a > b ? a : b; }

#endif
