/* Prints what the data path makes of each failure in a made-up completion queue. The argument is the provider. */
#include <stdio.h>
#include <string.h>

#include "../datapath.c"

static struct fi_cq_err_entry next_failure;

static ssize_t read_failure(struct fid_cq *cq, struct fi_cq_err_entry *failure, uint64_t flags)
{
	(void)cq, (void)flags;
	*failure = next_failure;
	return 1;
}

static const char *describe(int error) { return strerror(error); }

static void show(struct ofi_rail *rail, const char *name, int error, int device_status)
{
	static const char *const names[] = {
		[RP_RETRY_EXCEEDED] = "retry_exceeded",
		[RP_LOCAL_ERROR] = "local_error",
		[RP_DISCONNECTED] = "disconnected",
	};
	struct ms_report report;
	uint32_t before = rail->efa_failures;

	next_failure = (struct fi_cq_err_entry){.err = error, .prov_errno = device_status};
	reap_failure(rail, &report);
	printf("%s: %s%s\n", name, names[report.status], rail->efa_failures > before ? ", lost" : "");
}

int main(int argc, char **argv)
{
	struct fi_ops_cq ops = {.readerr = read_failure};
	struct fid_cq cq = {.ops = &ops};
	struct ofi_rail rail = {.cq = &cq, .on_efa = argc > 1 && !strcmp(argv[1], "efa")};

	ofi.strerror = describe;
	show(&rail, "aborted", FI_ECONNABORTED, 4124);
	show(&rail, "unresponsive in 1.17", FI_EIO, 13);
	show(&rail, "cancelled", FI_ECANCELED, 0);
	return 0;
}
