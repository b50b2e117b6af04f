/*
 * The plainest PSM2 ping-pong, between two processes of one host.
 *
 *   psm2 SIZE COUNT
 *
 * It prints the mean round trip in seconds.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <psm2.h>
#include <psm2_mq.h>

#define WARM_UP 100
#define TAG 1

static void check(const char *call, int failed)
{
	if (failed) {
		fprintf(stderr, "psm2 ping-pong: %s failed\n", call);
		exit(1);
	}
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static psm2_mq_t join(int wire, psm2_ep_t *ep, psm2_epaddr_t *peer)
{
	static const psm2_uuid_t job = "ping-pong";
	int major = PSM2_VERNO_MAJOR, minor = PSM2_VERNO_MINOR;
	struct psm2_ep_open_opts options;
	psm2_epid_t own, other;
	psm2_error_t error;
	psm2_mq_t mq;

	check("psm2_init", psm2_init(&major, &minor) || psm2_ep_open_opts_get_defaults(&options));
	options.affinity = PSM2_EP_OPEN_AFFINITY_SKIP;
	check("psm2_ep_open", psm2_ep_open(job, &options, ep, &own) || psm2_mq_init(*ep, PSM2_MQ_ORDERMASK_NONE, NULL, 0, &mq));
	check("swapping ids", write(wire, &own, sizeof(own)) != sizeof(own) || read(wire, &other, sizeof(other)) != sizeof(other));
	check("psm2_ep_connect", psm2_ep_connect(*ep, 1, &other, NULL, &error, peer, 0));
	return mq;
}

int main(int argc, char **argv)
{
	static char out[4096], in[4096];
	int wires[2], status = 0;
	psm2_epaddr_t peer;
	psm2_mq_req_t receive;
	double began = 0;
	psm2_ep_t ep;

	check("reading SIZE and COUNT", argc != 3 || atol(argv[1]) < 0 || atol(argv[1]) > (long)sizeof(out) || atol(argv[2]) < 1);
	check("socketpair", socketpair(AF_UNIX, SOCK_STREAM, 0, wires));
	uint32_t size = (uint32_t)atol(argv[1]);
	long count = atol(argv[2]);
	pid_t responder = fork();
	check("fork", responder < 0);
	close(wires[!responder]);
	psm2_mq_t mq = join(wires[!!responder], &ep, &peer);

	for (long i = -WARM_UP; i < count; i++) {
		if (i == 0)
			began = seconds();
		psm2_mq_irecv(mq, TAG, ~0ull, 0, in, size, NULL, &receive);
		if (responder)
			psm2_mq_send(mq, peer, 0, TAG, out, size);
		psm2_mq_wait(&receive, NULL);
		if (!responder)
			psm2_mq_send(mq, peer, 0, TAG, out, size);
	}
	if (responder)
		printf("%g\n", (seconds() - began) / (double)count);
	psm2_ep_close(ep, PSM2_EP_CLOSE_FORCE, 1);
	if (responder)
		waitpid(responder, &status, 0);
	return status != 0;
}
