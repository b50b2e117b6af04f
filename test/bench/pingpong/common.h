/* What the C ping-pongs share. Each forks its own responder, and prints a round trip in seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define WARM_UP 100
#define SIZE 64

static char out[SIZE], in[SIZE];

static void check(const char *call, int failed)
{
	if (failed) {
		fprintf(stderr, "ping-pong: %s failed\n", call);
		exit(1);
	}
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Returns the responder's process id, or 0 in the responder. wire leads to the other process. */
static pid_t fork_responder(int *wire)
{
	int wires[2];

	check("socketpair", socketpair(AF_UNIX, SOCK_STREAM, 0, wires));
	pid_t responder = fork();
	check("fork", responder < 0);
	close(wires[!responder]);
	*wire = wires[!!responder];
	return responder;
}

/* Returns main's result. */
static int await_responder(pid_t responder)
{
	int status = 0;

	if (responder)
		waitpid(responder, &status, 0);
	return status != 0;
}
