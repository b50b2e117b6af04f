/* Shares one endpoint among a rail's runs: whose turn it is, when to spin, when to sleep. */
#include <sched.h>

#include "loop.h"

#define US UINT64_C(1000)
#define MS (1000 * US)

/* The longest that a run which has to wait keeps the rail to itself. */
#define HOLD (100 * US)
/* The longest that a run which never has to wait does. */
#define TURN MS
/* The longest that a result is kept from Go while other runs are ready. */
#define REPORT_WITHIN (10 * MS)
/* An attended rail that has found nothing for this long gives way: what it waits for may need its CPU. */
#define YIELD_AFTER (50 * US)
/* In shared memory, a clock reading between all polls would be a twentieth of a round trip. */
#define POLLS_PER_READING 8
/* How late Go's timers fire on an idle host: its poller counts milliseconds. */
#define TIMER_SLACK MS

struct rp_rail *rp_rail_new(struct rp_endpoint *endpoint, bool attended)
{
	struct rp_rail *rail = calloc(1, sizeof(*rail));

	if (rail) {
		rail->endpoint = endpoint;
		rail->attended = attended;
	}
	return rail;
}

void rp_rail_free(struct rp_rail *rail)
{
	free(rail->slots);
	free(rail);
}

void rp_rail_interrupt(struct rp_rail *rail, bool interrupted)
{
	__atomic_store_n(&rail->interrupted, interrupted, __ATOMIC_RELAXED);
}

void rp_rail_attend(struct rp_rail *rail, uint64_t duration)
{
	rail->attend_until = duration ? rp_now() + duration : 0;
}

struct rp_run *rp_rail_take_finished(struct rp_rail *rail)
{
	struct rp_run *run = rail->runs[RP_FINISHED].first;

	if (run)
		rp_move(rail, run, RP_IDLE);
	return run;
}

static inline uint32_t count_of(const struct rp_completion *completion)
{
	return completion->id & ((1u << RP_COUNT_BITS) - 1);
}

/* Returns NULL for a completion that belongs to no run any more. */
static inline struct rp_run *run_of(const struct rp_rail *rail, const struct rp_completion *completion)
{
	uint64_t tag = completion->id >> (RP_LANE_BITS + RP_COUNT_BITS);
	uint32_t slot = tag & ((1u << RP_SLOT_BITS) - 1);
	struct rp_run *run = slot < rail->slot_count ? rail->slots[slot].run : NULL;

	return run && run->tag == tag && !run->unusable ? run : NULL;
}

static void dispatch(struct rp_rail *rail, const struct rp_completion *completion)
{
	uint32_t count = count_of(completion), lane = completion->id >> RP_COUNT_BITS & ((1u << RP_LANE_BITS) - 1);
	struct rp_run *run = run_of(rail, completion);

	if (!run)
		return;
	if (completion->status != RP_OK)
		rp_fail(rail, run, completion->status, completion->detail);
	else if (count)
		run->loop->sent(rail, run, lane, count);
	else
		run->loop->received(rail, run, lane);
}

/* Returns the responder that a completion brings a ping for, or NULL. */
static inline struct rp_run *pinged(const struct rp_rail *rail, const struct rp_completion *completion)
{
	struct rp_run *run = count_of(completion) ? NULL : run_of(rail, completion);

	return run && run->plan.loop == RP_ECHO ? run : NULL;
}

/*
 * Polls until something comes or the tries run out, and reads the clock once. That
 * reading ends the samples that completed, and starts the deadline of the run that
 * has just posted, if any. A lone ping is answered first, since the peer is timing us.
 */
static inline int poll_for(struct rp_rail *rail, struct rp_run *posted, int tries)
{
	struct rp_completion completions[RP_POLL_BATCH];
	struct rp_endpoint *endpoint = rail->endpoint;
	uint64_t before = rail->now;
	struct rp_run *answering;
	int count, next = 0;

	do
		count = endpoint->ops->poll(endpoint, completions, RP_POLL_BATCH);
	while (!count && --tries);
	answering = count == 1 ? pinged(rail, completions) : NULL;
	if (answering)
		dispatch(rail, &completions[next++]);
	rail->now = rp_now();
	if (answering)
		answering->progress_at = rail->now;
	if (posted)
		posted->progress_at = rail->now;
	if (posted || count)
		rail->active_at = rail->now;
	if (count < 0)
		rail->error = -count;
	while (next < count)
		dispatch(rail, &completions[next++]);
	rail->drained = count < (endpoint->polls_in_part ? 1 : RP_POLL_BATCH);
	if (rail->drained)
		rail->watched = before;
	return count;
}

static inline int poll_once(struct rp_rail *rail, struct rp_run *posted)
{
	return poll_for(rail, posted, 1);
}

static inline void spin(struct rp_rail *rail)
{
	if (rail->attended && rail->now - rail->active_at > YIELD_AFTER)
		sched_yield();
	poll_for(rail, NULL, rail->attended ? POLLS_PER_READING : 1);
}

/* Lets a run take steps back to back, until one outlasts the spin or its turn ends. */
static void take_turn(struct rp_rail *rail, struct rp_run *run)
{
	uint64_t turn_end = rail->now + TURN, hold = rp_min(run->plan.spin, HOLD);

	do {
		rp_move(rail, run, RP_WAITING);
		run->loop->issue(rail, run);
		poll_once(rail, run);
		for (uint64_t until = rail->now + hold; run->state == RP_WAITING && rail->now < until;)
			spin(rail);
	} while (run->state == RP_READY && rail->now < turn_end);
}

static void expire(struct rp_rail *rail, struct rp_run *run)
{
	if (!run->started) /* a responder that lingered for more */
		rp_move(rail, run, RP_IDLE);
	else if (run->plan.ping_pong && !run->in_flight && rail->endpoint->always_until_delivered)
		rp_fail(rail, run, RP_NO_REPLY, "the peer's device took the message, but its daemon did not answer");
	else
		rp_fail(rail, run, RP_TIMEOUT, "no completion within the timeout");
}

/*
 * Expires the waiting runs that are overdue, and returns when the others next
 * need attention: 0 if one wants to be polled for, UINT64_MAX if none waits.
 *
 * A sleep lasts at most half as long again as the run has waited. A host that
 * stalls in it therefore oversleeps, and that shows the delay to be its own.
 */
static uint64_t review_waiting(struct rp_rail *rail)
{
	uint64_t earliest = UINT64_MAX;

	for (struct rp_run *run = rail->runs[RP_WAITING].first, *next; run; run = next) {
		uint64_t deadline = run->progress_at + (run->started ? run->plan.timeout : run->plan.spin);
		uint64_t waited = rail->now - run->progress_at;

		next = run->next;
		if (rail->drained && rail->watched >= deadline)
			expire(rail, run);
		else if (waited < run->plan.spin || rail->now >= deadline)
			earliest = 0;
		else
			earliest = rp_min(earliest, rp_min(deadline, rail->now + rp_max(waited / 2, rp_max(run->slow_after, MS))));
	}
	return earliest;
}

/* Sleep counts as watching, but only for as long as it was meant to last. */
static void resume(struct rp_rail *rail)
{
	rail->now = rp_now();
	if (rail->wake_at)
		rail->watched = rail->now - TIMER_SLACK > rail->wake_at ? rail->wake_at : rail->now;
	rail->wake_at = 0;
}

/* Arms the endpoint if anything is expected, and says whether all is still quiet. */
static bool may_sleep(struct rp_rail *rail)
{
	int result;

	if (!rail->runs[RP_WAITING].first && !rail->listeners && !rail->endpoint->always_armed)
		return true;
	result = rail->endpoint->ops->arm(rail->endpoint);
	if (result)
		rail->error = -result;
	return poll_once(rail, NULL) <= 0;
}

static int64_t advance(struct rp_rail *rail)
{
	uint64_t report_by, wake_at;

	resume(rail);
	report_by = rail->now + REPORT_WITHIN;
	/* What arrived during a sleep is timed before anything new is posted. */
	poll_once(rail, NULL);
	for (;;) {
		struct rp_run *ready = rail->runs[RP_READY].first;

		wake_at = review_waiting(rail);
		if (rail->runs[RP_FINISHED].first && (!ready || rail->now >= report_by))
			return 0;
		if (__atomic_load_n(&rail->interrupted, __ATOMIC_RELAXED))
			return 0;
		if (ready)
			take_turn(rail, ready);
		else if (!wake_at || !rail->drained || rail->now < rail->attend_until)
			spin(rail);
		else if (may_sleep(rail))
			break;
	}
	rail->wake_at = wake_at;
	return wake_at == UINT64_MAX ? -1 : (int64_t)(rp_max(wake_at, rail->now + 1) - rail->now);
}

static uint64_t thread_cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000 * MS + (uint64_t)used.tv_nsec;
}

uint64_t rp_worked(const struct rp_rail *rail)
{
	return rail->attend_until ? rail->worked + thread_cpu_time() - rail->cpu_at_resume : 0;
}

/* Each call may be on another thread. CPU time costs a system call, so it is counted only in a transfer. */
int64_t rp_rail_advance(struct rp_rail *rail)
{
	int64_t pause;

	if (rail->attend_until)
		rail->cpu_at_resume = thread_cpu_time();
	pause = advance(rail);
	rail->worked = rp_worked(rail);
	return pause;
}
