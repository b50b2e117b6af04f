/*
 * Go's monitor thread sleeps 20 µs at a time for as long as any goroutine runs,
 * which for a daemon that wakes often and briefly is a large part of its CPU.
 * The thread is made before any Go code runs, and inherits its timer slack from
 * here. Configure gives the others the usual slack back. One that it misses, or
 * that is made later, fires Go's timers up to a millisecond later.
 */
#include <sys/prctl.h>

#include "slack.h"

#define MONITOR_SLACK_NS 1000000

static long usual_slack;

__attribute__((constructor)) static void slacken(void)
{
	usual_slack = prctl(PR_GET_TIMERSLACK);
	if (usual_slack > 0 && usual_slack < MONITOR_SLACK_NS)
		prctl(PR_SET_TIMERSLACK, MONITOR_SLACK_NS);
}

void restore_timer_slack(void)
{
	if (usual_slack > 0)
		prctl(PR_SET_TIMERSLACK, usual_slack);
}
