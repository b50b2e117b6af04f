#ifndef LEAN_SLACK_H
#define LEAN_SLACK_H

/* Gives the calling thread the timer slack that the process was started with. */
void lean_restore_slack(void);

#endif
