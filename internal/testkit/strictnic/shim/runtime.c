/* What every part of the shim needs: its settings, its lock and its log. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "shim.h"

struct nic nic;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int log_fd;

/* A shim that cannot do its job must not pass for one that found nothing. */
static _Noreturn void give_up(const char *problem, const char *subject)
{
	fprintf(stderr, "strict NIC: %s %s\n", problem, subject);
	abort();
}

static const char *setting(const char *name)
{
	const char *text = getenv(name);

	if (!text)
		give_up("the environment must set", name);
	return text;
}

__attribute__((constructor)) static void configure(void)
{
	const char *log = setting("STRICT_NIC_LOG");

	nic = (struct nic){
		.inline_bytes = atoi(setting("STRICT_NIC_INLINE")),
		.reads = atoi(setting("STRICT_NIC_READS")),
		.peer_reads = atoi(setting("STRICT_NIC_PEER_READS")),
		.mtu_bytes = atoi(setting("STRICT_NIC_MTU")),
		.atomics = atoi(setting("STRICT_NIC_ATOMICS")),
		.sets_errno = atoi(setting("STRICT_NIC_SETS_ERRNO")),
		.corrupts = atoi(setting("STRICT_NIC_CORRUPTS")),
		.wraps_soon = atoi(setting("STRICT_NIC_WRAPS_SOON")),
		.fixed_queues = atoi(setting("STRICT_NIC_FIXED_QUEUES")),
		.least_ack_timeout = atoi(setting("STRICT_NIC_LEAST_ACK_TIMEOUT")),
		.bond_members = atoi(setting("STRICT_NIC_BOND_MEMBERS")),
		.route_errors = atoi(setting("STRICT_NIC_ROUTE_ERRORS")),
	};
	if ((log_fd = open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644)) < 0)
		give_up("cannot append to", log);
}

void *find_real(const char *name, const char *version)
{
	void *function = dlvsym(RTLD_NEXT, name, version);

	if (!function)
		give_up("no loaded library has", name);
	return function;
}

void *allocate(size_t size)
{
	void *block = calloc(1, size);

	if (!block)
		give_up("out of", "memory");
	return block;
}

int lock(void)
{
	return pthread_mutex_lock(&mutex);
}

void unlock(int *unused)
{
	(void)unused;
	pthread_mutex_unlock(&mutex);
}

/* One write to a line, so that threads and processes can share the log. */
void record(const char *format, ...)
{
	char line[512];
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = least(vsnprintf(line, sizeof(line), format, arguments), sizeof(line) - 1);
	va_end(arguments);
	line[length++] = '\n';
	if (write(log_fd, line, length) != length)
		give_up("cannot append to", "its log");
}

int violation(int error, const char *rule, const char *format, ...)
{
	char detail[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof(detail), format, arguments);
	va_end(arguments);
	record("{\"violation\": {\"rule\": \"%s\", \"detail\": \"%s\"}}", rule, detail);
	return errno = error;
}
