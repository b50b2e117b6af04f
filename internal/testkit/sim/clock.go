package sim

/*
#include "transport.h"

static uint64_t time_clock_reads(int count)
{
	uint64_t first = rp_now(), last = first;

	while (count--)
		last = rp_now();
	return last - first;
}
*/
import "C"

import "time"

// TimeClockReads is how long count readings of the timed loops' clock take. One
// reading is the least that a sample on the null device can be.
func TimeClockReads(count int) time.Duration {
	return time.Duration(C.time_clock_reads(C.int(count)))
}
