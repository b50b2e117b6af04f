/* Registrations, and whether a request's buffers lie within them. */
#include "shim.h"

#undef ibv_reg_mr

struct region {
	struct region *next;
	struct ibv_mr *mr;
	unsigned int access;
};

static struct region *regions;

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *start, size_t length, uint64_t iova, unsigned int access)
{
	struct region *region;
	struct ibv_mr *mr;
	LOCKED;

	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) && !(access & IBV_ACCESS_LOCAL_WRITE)) {
		violation(EINVAL, "access", "memory that a peer may change needs LOCAL_WRITE, but has %#x", access);
		return NULL;
	}
	if (!(mr = REAL(ibv_reg_mr_iova2, "IBVERBS_1.8")(pd, start, length, iova, access)))
		return NULL;
	region = allocate(sizeof(*region));
	*region = (struct region){.next = regions, .mr = mr, .access = access};
	regions = region;
	record("{\"registration\": {\"bytes\": %zu, \"access\": %u}}", length, access);
	return mr;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *start, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, start, length, (uintptr_t)start, access);
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	LOCKED;
	struct region *region = regions;
	int result = VERBS(ibv_dereg_mr)(mr);

	if (result)
		return result;
	while (region->mr != mr)
		region = region->next;
	UNLINK(regions, region);
	free(region);
	return 0;
}

static bool is_registered(const struct ibv_pd *pd, const struct ibv_sge *buffer, unsigned int access)
{
	for (const struct region *region = regions; region; region = region->next) {
		const struct ibv_mr *mr = region->mr;
		uintptr_t start = (uintptr_t)mr->addr;

		if (mr->pd == pd && mr->lkey == buffer->lkey)
			return (region->access & access) == access && buffer->addr >= start &&
			       buffer->addr + buffer->length <= start + mr->length;
	}
	return false;
}

/* Soft-RoCE fails such a request itself, but only once bytes move. */
void check_buffers(const struct ibv_pd *pd, const struct ibv_sge *buffers, int count, unsigned int access)
{
	for (int i = 0; i < count; i++)
		if (!is_registered(pd, &buffers[i], access))
			violation(EACCES, "access", "key %#x does not cover %u bytes with access %#x in this domain",
				  buffers[i].lkey, buffers[i].length, access);
}
