#define _GNU_SOURCE
#include "foreign.h"

#include <dlfcn.h>

static const int signals[FOREIGN_SIGNALS] = {SIGINT, SIGTERM, SIGSEGV, SIGBUS, SIGILL, SIGABRT};

void foreign_save_handlers(struct foreign_handlers *saved)
{
	for (int i = 0; i < FOREIGN_SIGNALS; i++)
		sigaction(signals[i], NULL, &saved->actions[i]);
}

void foreign_restore_handlers(const struct foreign_handlers *saved)
{
	for (int i = 0; i < FOREIGN_SIGNALS; i++)
		sigaction(signals[i], &saved->actions[i], NULL);
}

void *foreign_open(const char *name)
{
	return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

void *foreign_symbol(void *library, const char *name, const char *version)
{
	return *version ? dlvsym(library, name, version) : dlsym(library, name);
}
