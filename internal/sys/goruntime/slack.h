#ifndef GORUNTIME_SLACK_H
#define GORUNTIME_SLACK_H

/* Gives the calling thread the timer slack that the process was started with. */
void restore_timer_slack(void);

#endif
