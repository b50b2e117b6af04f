/* Shares one endpoint among a port's links: which runs next, when to spin, and when to sleep. */
#define _GNU_SOURCE
#include <sched.h>
#include <sys/resource.h>

#include "loop.h"

#define US UINT64_C(1000)
#define MS (1000 * US)

/* The longest that a link which has to wait keeps the others from running. */
#define HOLD (100 * US)
/* The longest that a link which never has to wait keeps the others from running. */
#define TIME_SLICE MS
/* The longest that a result is kept from Go while other links are ready. */
#define REPORT_WITHIN (10 * MS)
/* Where software moves the messages, the peer may need this CPU, so polling yields after this long. */
#define YIELD_AFTER (50 * US)
/* In shared memory, a clock reading between all polls would be a twentieth of a round trip. */
#define POLLS_PER_READING 8
/* How late Go's timers fire on an idle host: its poller counts milliseconds. */
#define TIMER_SLACK MS

struct rp_scheduler *rp_scheduler_new(struct rp_endpoint *endpoint, bool needs_polling)
{
	struct rp_scheduler *sched = calloc(1, sizeof(*sched));

	if (sched) {
		sched->endpoint = endpoint;
		sched->needs_polling = needs_polling;
	}
	return sched;
}

void rp_scheduler_free(struct rp_scheduler *sched)
{
	free(sched->slots);
	free(sched);
}

void rp_scheduler_interrupt(struct rp_scheduler *sched, bool interrupted)
{
	__atomic_store_n(&sched->interrupted, interrupted, __ATOMIC_RELAXED);
}

void rp_scheduler_keep_polling(struct rp_scheduler *sched, uint64_t duration)
{
	sched->poll_until = duration ? rp_now() + duration : 0;
}

struct rp_link *rp_scheduler_take_finished(struct rp_scheduler *sched)
{
	struct rp_link *link = sched->links[RP_FINISHED].first;

	if (link)
		rp_move(sched, link, RP_IDLE);
	return link;
}

static inline uint32_t count_of(const struct rp_completion *completion)
{
	return completion->id & ((1u << RP_COUNT_BITS) - 1);
}

/* Returns NULL for a completion that belongs to no link any more. */
static inline struct rp_link *link_of(const struct rp_scheduler *sched, const struct rp_completion *completion)
{
	uint64_t tag = completion->id >> (RP_LANE_BITS + RP_COUNT_BITS);
	uint32_t slot = tag & ((1u << RP_SLOT_BITS) - 1);
	struct rp_link *link = slot < sched->slot_count ? sched->slots[slot].link : NULL;

	return link && link->tag == tag && !link->unusable ? link : NULL;
}

static void dispatch(struct rp_scheduler *sched, const struct rp_completion *completion)
{
	uint32_t count = count_of(completion), lane = completion->id >> RP_COUNT_BITS & ((1u << RP_LANE_BITS) - 1);
	struct rp_link *link = link_of(sched, completion);

	if (!link)
		return;
	if (completion->status != RP_OK)
		rp_fail(sched, link, completion->status, completion->detail);
	else if (count)
		link->loop->sent(sched, link, lane, count);
	else
		link->loop->received(sched, link, lane);
}

/* Returns the responder that a completion brings a ping for, or NULL. */
static inline struct rp_link *pinged(const struct rp_scheduler *sched, const struct rp_completion *completion)
{
	struct rp_link *link = count_of(completion) ? NULL : link_of(sched, completion);

	return link && link->plan.loop == RP_ECHO ? link : NULL;
}

/*
 * Polls until something comes or the tries run out, and reads the clock once. That
 * reading ends the samples that completed, and starts the deadline of the link that
 * has just posted, if any. A lone ping is answered first, since the peer is timing us.
 */
static inline int poll_for(struct rp_scheduler *sched, struct rp_link *posted, int tries)
{
	struct rp_completion completions[RP_POLL_BATCH];
	struct rp_endpoint *endpoint = sched->endpoint;
	uint64_t before = sched->now;
	struct rp_link *answering;
	int count, next = 0;

	do
		count = endpoint->ops->poll(endpoint, completions, RP_POLL_BATCH);
	while (!count && --tries);
	answering = count == 1 ? pinged(sched, completions) : NULL;
	if (answering)
		dispatch(sched, &completions[next++]);
	sched->now = rp_now();
	if (answering)
		answering->progress_at = sched->now;
	if (posted)
		posted->progress_at = sched->now;
	if (posted || count)
		sched->active_at = sched->now;
	if (count < 0)
		sched->error = -count;
	while (next < count)
		dispatch(sched, &completions[next++]);
	sched->drained = count < (endpoint->polls_in_part ? 1 : RP_POLL_BATCH);
	if (sched->drained)
		sched->empty_at = before;
	return count;
}

static inline int poll_once(struct rp_scheduler *sched, struct rp_link *posted)
{
	return poll_for(sched, posted, 1);
}

/* Offers the CPU to other threads, and returns whether one took it. */
static bool give_way(void)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	sched_yield();
	getrusage(RUSAGE_THREAD, &after);
	return after.ru_nivcsw != before.ru_nivcsw;
}

static inline void spin(struct rp_scheduler *sched)
{
	if (sched->needs_polling && sched->now - sched->active_at > YIELD_AFTER)
		sched->gave_way = give_way();
	poll_for(sched, NULL, sched->needs_polling ? POLLS_PER_READING : 1);
	sched->gave_way = false;
}

/* Lets a link take steps back to back, until one outlasts the spin or its time slice ends. */
static void run_time_slice(struct rp_scheduler *sched, struct rp_link *link)
{
	uint64_t slice_end = sched->now + TIME_SLICE, hold = rp_min(link->plan.spin, HOLD);

	do {
		rp_move(sched, link, RP_WAITING);
		link->loop->issue(sched, link);
		poll_once(sched, link);
		for (uint64_t until = sched->now + hold; link->state == RP_WAITING && sched->now < until;)
			spin(sched);
	} while (link->state == RP_READY && sched->now < slice_end);
}

static void expire(struct rp_scheduler *sched, struct rp_link *link)
{
	if (!link->started) /* a responder that kept polling for more messages */
		rp_move(sched, link, RP_IDLE);
	else if (link->plan.ping_pong && !link->in_flight && sched->endpoint->always_until_delivered)
		rp_fail(sched, link, RP_NO_REPLY, "the peer's device took the message, but its daemon did not answer");
	else
		rp_fail(sched, link, RP_TIMEOUT, "no completion within the timeout");
}

/*
 * Expires the waiting links that are overdue, and returns when the others next
 * need attention: 0 if one wants to be polled for, UINT64_MAX if none waits.
 *
 * A sleep lasts for the longest of half the time already waited, slow_after and
 * 1 ms, but not past the deadline. So a host that pauses wakes late, which shows
 * that the delay is its own.
 */
static uint64_t review_waiting(struct rp_scheduler *sched)
{
	uint64_t earliest = UINT64_MAX;

	for (struct rp_link *link = sched->links[RP_WAITING].first, *next; link; link = next) {
		uint64_t deadline = link->progress_at + (link->started ? link->plan.timeout : link->plan.spin);
		uint64_t waited = sched->now - link->progress_at;
		uint64_t sleep = rp_max(waited / 2, rp_max(link->slow_after, MS));

		next = link->next;
		if (sched->drained && sched->empty_at >= deadline)
			expire(sched, link);
		else if (waited < link->plan.spin || sched->now >= deadline)
			earliest = 0;
		else
			earliest = rp_min(earliest, rp_min(deadline, sched->now + sleep));
	}
	return earliest;
}

/* A completion would have ended the sleep, so only time past the planned wake-up counts as host delay. */
static void resume(struct rp_scheduler *sched)
{
	sched->now = rp_now();
	if (sched->wake_at)
		sched->empty_at = sched->now - TIMER_SLACK > sched->wake_at ? sched->wake_at : sched->now;
	sched->wake_at = 0;
}

/* Arms the endpoint if anything is expected, and says whether all is still quiet. */
static bool may_sleep(struct rp_scheduler *sched)
{
	int result;

	if (!sched->links[RP_WAITING].first && !sched->listeners && !sched->endpoint->always_armed)
		return true;
	result = sched->endpoint->ops->arm(sched->endpoint);
	if (result)
		sched->error = -result;
	return poll_once(sched, NULL) <= 0;
}

static int64_t advance(struct rp_scheduler *sched)
{
	uint64_t report_by, wake_at;

	resume(sched);
	report_by = sched->now + REPORT_WITHIN;
	/* What arrived during a sleep is timed before anything new is posted. */
	poll_once(sched, NULL);
	for (;;) {
		struct rp_link *ready = sched->links[RP_READY].first;

		wake_at = review_waiting(sched);
		if (sched->links[RP_FINISHED].first && (!ready || sched->now >= report_by))
			return 0;
		if (__atomic_load_n(&sched->interrupted, __ATOMIC_RELAXED))
			return 0;
		if (ready)
			run_time_slice(sched, ready);
		else if (!wake_at || !sched->drained || sched->now < sched->poll_until)
			spin(sched);
		else if (may_sleep(sched))
			break;
	}
	sched->wake_at = wake_at;
	return wake_at == UINT64_MAX ? -1 : (int64_t)(rp_max(wake_at, sched->now + 1) - sched->now);
}

static uint64_t thread_cpu_time(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (uint64_t)used.tv_sec * 1000 * MS + (uint64_t)used.tv_nsec;
}

uint64_t rp_worked(const struct rp_scheduler *sched)
{
	return sched->poll_until ? sched->worked + thread_cpu_time() - sched->cpu_at_resume : 0;
}

/* Each call may be on another thread. CPU time costs a system call, so it is counted only in a transfer. */
int64_t rp_scheduler_advance(struct rp_scheduler *sched)
{
	int64_t pause;

	if (sched->poll_until)
		sched->cpu_at_resume = thread_cpu_time();
	pause = advance(sched);
	sched->worked = rp_worked(sched);
	return pause;
}
