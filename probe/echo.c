/* The responder of a ping-pong. It is never started: it answers whatever arrives. */
#include "loop.h"

static void answer(struct rp_rail *rail, struct rp_run *run)
{
	while (run->unposted && run->in_flight < run->plan.depth) {
		const struct rp_work work = {
			.id = rp_id(run, 0, 1),
			.op = run->answered ? run->plan.op : run->plan.untimed_op,
			.count = 1,
			.size = run->answered ? run->plan.size : run->plan.untimed_size,
		};

		if (!rp_posted(rail, run, run->conn->ops->post(run->conn, &work)))
			return;
		run->answered = run->answered < run->plan.count ? run->answered + 1 : 0; /* one more opens a batch */
		run->unposted--;
		run->in_flight++;
	}
}

static void sent(struct rp_rail *rail, struct rp_run *run, uint32_t lane, uint32_t count)
{
	(void)lane;
	run->in_flight -= count;
	answer(rail, run);
}

static void received(struct rp_rail *rail, struct rp_run *run, uint32_t lane)
{
	run->unposted++;
	answer(rail, run);
	if (run->unusable || !rp_post_receives(rail, run, lane, 1))
		return;
	/* Stay awake within a batch, or every sample would time our waking. */
	run->progress_at = rail->now;
	rp_move(rail, run, run->answered || run->unposted ? RP_WAITING : RP_IDLE);
}

const struct rp_loop rp_echo_loop = {answer, sent, received};
