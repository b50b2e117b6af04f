/* The responder of a ping-pong. It is never started: it answers whatever arrives. */
#include "loop.h"

static void answer(struct rp_scheduler *sched, struct rp_link *link)
{
	while (link->unposted && link->in_flight < link->plan.depth) {
		const struct rp_work work = {
			.id = rp_id(link, 0, 1),
			.op = link->answered ? link->plan.op : link->plan.untimed_op,
			.count = 1,
			.size = link->answered ? link->plan.size : link->plan.untimed_size,
		};

		if (!rp_posted(sched, link, link->conn->ops->post(link->conn, &work)))
			return;
		/* A run has one answer more than it has samples, for its opener. */
		link->answered = link->answered < link->plan.count ? link->answered + 1 : 0;
		link->unposted--;
		link->in_flight++;
	}
}

static void sent(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane, uint32_t count)
{
	(void)lane;
	link->in_flight -= count;
	answer(sched, link);
}

static void received(struct rp_scheduler *sched, struct rp_link *link, uint32_t lane)
{
	link->unposted++;
	answer(sched, link);
	if (link->unusable || !rp_post_receives(sched, link, lane, 1))
		return;
	/* Stay awake within a run, or every sample would time our waking. */
	link->progress_at = sched->now;
	rp_move(sched, link, link->answered || link->unposted ? RP_WAITING : RP_IDLE);
}

const struct rp_loop rp_echo_loop = {answer, sent, received};
