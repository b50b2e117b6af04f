/* Latency: one operation at a time, from its post to its completion or to the peer's reply. */
#include <string.h>

#include "loop.h"

static bool is_atomic(const struct rp_run *run)
{
	return run->plan.op == RP_FETCH_ADD || run->plan.op == RP_CMP_SWAP;
}

/*
 * Both atomics add one to the peer's word, which starts at zero, so the value
 * that comes back is the number of them done before. Devices differ in its
 * byte order.
 */
static bool fetched_right_value(const struct rp_run *run)
{
	uint64_t fetched;

	memcpy(&fetched, run->conn->sink, sizeof(fetched));
	return fetched == run->sequence || __builtin_bswap64(fetched) == run->sequence;
}

static bool awaits_reply(const struct rp_run *run)
{
	return run->plan.ping_pong || run->untimed;
}

static void issue(struct rp_rail *rail, struct rp_run *run)
{
	const struct rp_work work = {
		.id = rp_id(run, 0, 1),
		.op = run->untimed ? run->plan.untimed_op : run->plan.op,
		.count = 1,
		.size = run->untimed ? run->plan.untimed_size : run->plan.size,
		.operand = run->plan.op == RP_FETCH_ADD ? 1 : run->sequence,
		.swap = run->sequence + 1,
	};

	if (is_atomic(run)) /* so that a value left there cannot pass for a fresh one */
		memset(run->conn->sink, 0xff, sizeof(uint64_t));
	run->in_flight = 1;
	run->awaited = awaits_reply(run) ? 2 : 1;
	run->posted_at = rp_now();
	rp_posted(rail, run, run->conn->ops->post(run->conn, &work));
}

/*
 * The operation was surely posted by progress_at, and had not completed at
 * watched. The rest of the sample may have been this host's doing.
 */
static void record(const struct rp_rail *rail, struct rp_run *run)
{
	uint64_t round_trip = rail->now - run->posted_at;

	if (run->untimed)
		return;
	run->samples[run->done] = (int64_t)round_trip;
	run->unwatched[run->done] = (int64_t)(round_trip - (rp_max(rail->watched, run->progress_at) - run->progress_at));
}

/* A ping-pong awaits two completions, in either order. */
static void arrived(struct rp_rail *rail, struct rp_run *run)
{
	if (--run->awaited)
		return;
	if (!run->untimed) {
		run->sequence++;
		rp_set_done(run, run->done + 1);
	}
	run->untimed = !run->untimed && run->plan.closes && run->done == run->plan.count;
	if (run->done == run->plan.count && !run->untimed)
		rp_finish(rail, run);
	else
		rp_move(rail, run, RP_READY);
}

static void sent(struct rp_rail *rail, struct rp_run *run, uint32_t lane, uint32_t count)
{
	(void)lane, (void)count;
	run->in_flight = 0;
	if (!run->plan.ping_pong)
		record(rail, run);
	if (is_atomic(run) && !fetched_right_value(run))
		rp_fail(rail, run, RP_CORRUPT, "the atomic operation fetched the wrong value");
	else
		arrived(rail, run);
}

static void received(struct rp_rail *rail, struct rp_run *run, uint32_t lane)
{
	if (run->awaited <= run->in_flight) {
		rp_fail(rail, run, RP_CORRUPT, "the peer answered a message that was not sent");
		return;
	}
	record(rail, run);
	if (rp_post_receives(rail, run, lane, 1))
		arrived(rail, run);
}

const struct rp_loop rp_sample_loop = {issue, sent, received};
