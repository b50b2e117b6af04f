#ifndef FOREIGN_H
#define FOREIGN_H

#include <signal.h>
#include <stddef.h>

#define FOREIGN_SIGNALS 6

/* The handlers of the signals that libraries are known to take. */
struct foreign_handlers {
	struct sigaction actions[FOREIGN_SIGNALS];
};

void foreign_save_handlers(struct foreign_handlers *saved);
void foreign_restore_handlers(const struct foreign_handlers *saved);

/* These return NULL, and leave the cause to dlerror(). version may be empty. */
void *foreign_open(const char *name);
void *foreign_symbol(void *library, const char *name, const char *version);

#endif
