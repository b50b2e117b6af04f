/*
 * The data path of a transport: the few operations that the timed loops run
 * over. One thread at a time calls them for an endpoint and its connections,
 * and none of them blocks.
 */
#ifndef RP_TRANSPORT_H
#define RP_TRANSPORT_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum rp_op {
	RP_WRITE,
	RP_READ,
	RP_SEND,
	RP_SEND_IMM,
	RP_WRITE_IMM,
	RP_FETCH_ADD,
	RP_CMP_SWAP,
};

enum rp_status {
	RP_OK,
	RP_RETRY_EXCEEDED,
	RP_RNR_RETRY_EXCEEDED,
	RP_REMOTE_ACCESS,
	RP_REMOTE_ERROR,
	RP_LOCAL_ERROR,
	RP_DISCONNECTED,
	/* The loops conclude these themselves. */
	RP_TIMEOUT,
	RP_NO_REPLY,
	RP_CORRUPT,
};

/*
 * A chain of equal messages. It yields one completion, when the last is done;
 * a failure may yield more, all with this id.
 */
struct rp_work {
	uint64_t id;
	enum rp_op op;
	uint32_t lane; /* which of the connection's parallel queues */
	uint32_t count;
	uint32_t size;	     /* bytes in each message */
	bool until_delivered; /* a send completes only once the peer has it, as a write always does */
	uint64_t operand;    /* the immediate, the addend, or the value compared */
	uint64_t swap;
};

struct rp_completion {
	uint64_t id;
	enum rp_status status;
	/* A static string in the transport's own words, if status is not RP_OK. */
	const char *detail;
};

struct rp_conn;
struct rp_endpoint;

/* Each returns a negated errno on failure, and otherwise 0 unless it says. */
struct rp_ops {
	int (*post)(struct rp_conn *conn, const struct rp_work *work);
	/* Each of the count receives yields a completion with this id. */
	int (*post_receives)(struct rp_conn *conn, uint32_t lane, uint32_t count, uint64_t id);
	/* Returns how many completions it stored. */
	int (*poll)(struct rp_endpoint *endpoint, struct rp_completion *out, int room);
	/* Makes the next completion end the endpoint's Wait. */
	int (*arm)(struct rp_endpoint *endpoint);
	/* Says that the loops are done with the connection, which is closed next. It may be NULL. */
	void (*detach)(struct rp_conn *conn);
};

/* The most that poll is asked for. */
#define RP_POLL_BATCH 16

/* A transport's own structures begin with these two. */

struct rp_endpoint {
	const struct rp_ops *ops;
	bool always_until_delivered; /* every send completes only once the peer has it */
	bool always_armed;  /* it must be armed before every Wait, even if nothing is expected */
	bool polls_in_part; /* poll may leave completions behind, unless it returns 0 */
};

struct rp_conn {
	const struct rp_ops *ops;
	/* Messages leave from source and land in sink, which may be the same. */
	uint8_t *source;
	uint8_t *sink;
};

/* Nanoseconds on the clock that Go's timers use. */
static inline uint64_t rp_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

#endif
