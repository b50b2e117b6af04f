//go:build fabric

#include <string.h>

#include "ofi.h"

int ofi_next_event(struct fid_eq *queue, struct ofi_event *event)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t room[sizeof(struct fi_eq_cm_entry) + sizeof(event->data)];
	} read = {.room = {0}};
	struct fi_eq_err_entry failure = {0};
	ssize_t length;

	*event = (struct ofi_event){0};
	length = fi_eq_read(queue, &event->type, &read, sizeof(read), 0);
	if (length == -FI_EAVAIL) {
		length = fi_eq_readerr(queue, &failure, 0);
		if (length < 0)
			return (int)length;
		event->fid = failure.fid;
		event->error = failure.err ? abs(failure.err) : FI_EOTHER;
		return 0;
	}
	if (length < 0)
		return (int)length;
	event->fid = read.entry.fid;
	if (event->type == FI_CONNREQ && (size_t)length >= sizeof(read.entry)) {
		event->request = read.entry.info;
		event->length = (size_t)length - sizeof(read.entry);
		memcpy(event->data, read.room + sizeof(read.entry), event->length);
	}
	return 0;
}
