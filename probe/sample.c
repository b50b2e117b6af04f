/* Latency: one operation at a time, from its post to its completion or to the peer's reply. */
#include <string.h>

#include "loop.h"

/* The shortest stall, in nanoseconds. A longer wait was not one for a peer on the same CPU. */
#define LEAST_STALL 1000000

static bool is_atomic(const struct rp_link *link)
{
	return link->plan.op == RP_FETCH_ADD || link->plan.op == RP_CMP_SWAP;
}

/*
 * Both atomics add one to the peer's word, which starts at zero, so the value
 * that comes back is the number of them done before. Devices differ in its
 * byte order.
 */
static bool fetched_right_value(const struct rp_link *link)
{
	uint64_t fetched;

	memcpy(&fetched, link->conn->sink, sizeof(fetched));
	return fetched == link->sequence || __builtin_bswap64(fetched) == link->sequence;
}

static bool awaits_reply(const struct rp_link *link)
{
	return link->plan.ping_pong || link->untimed;
}

static void issue(struct rp_scheduler *sched, struct rp_link *link)
{
	const struct rp_work work = {
		.id = rp_id(link, 0, 1),
		.op = link->untimed ? link->plan.untimed_op : link->plan.op,
		.count = 1,
		.size = link->untimed ? link->plan.untimed_size : link->plan.size,
		.operand = link->plan.op == RP_FETCH_ADD ? 1 : link->sequence,
		.swap = link->sequence + 1,
	};

	if (is_atomic(link)) /* so that a value left there cannot pass for a fresh one */
		memset(link->conn->sink, 0xff, sizeof(uint64_t));
	link->in_flight = 1;
	link->awaited = awaits_reply(link) ? 2 : 1;
	link->posted_at = rp_now();
	rp_posted(sched, link, link->conn->ops->post(link->conn, &work));
}

/*
 * The operation was in flight from progress_at to empty_at. Any other time in
 * the sample may be host delay. So is all of it, if the peer was waiting for this CPU.
 */
static void record(const struct rp_scheduler *sched, struct rp_link *link)
{
	uint64_t round_trip = sched->now - link->posted_at;
	uint64_t in_flight = rp_max(sched->empty_at, link->progress_at) - link->progress_at;

	if (link->untimed)
		return;
	link->samples[link->done] = (int64_t)round_trip;
	if (sched->gave_way && in_flight < LEAST_STALL)
		link->not_polling[link->done] = RP_SHARED_CPU;
	else
		link->not_polling[link->done] = (int64_t)(round_trip - in_flight);
}

/* A ping-pong awaits two completions, in either order. */
static void arrived(struct rp_scheduler *sched, struct rp_link *link)
{
	if (--link->awaited)
		return;
	if (!link->untimed) {
		link->sequence++;
		rp_set_done(link, link->done + 1);
	}
	link->untimed = !link->untimed && link->plan.sends_closer && link->done == link->plan.count;
	if (link->done == link->plan.count && !link->untimed)
		rp_finish(sched, link);
	else
		rp_move(sched, link, RP_READY);
}

static void sent(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane, uint32_t count)
{
	(void)lane, (void)count;
	link->in_flight = 0;
	if (!link->plan.ping_pong)
		record(sched, link);
	if (is_atomic(link) && !fetched_right_value(link))
		rp_fail(sched, link, RP_CORRUPT, "the atomic operation fetched the wrong value");
	else
		arrived(sched, link);
}

static void received(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane)
{
	if (link->awaited <= link->in_flight) {
		rp_fail(sched, link, RP_CORRUPT, "the peer answered a message that was not sent");
		return;
	}
	record(sched, link);
	if (rp_post_receives(sched, link, lane, 1))
		arrived(sched, link);
}

const struct rp_loop rp_sample_loop = {issue, sent, received};
