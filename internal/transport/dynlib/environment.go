//go:build fabric || psm2

package dynlib

import "os"

// The environment is set before any thread of a C library can be reading it.
func init() {
	_ = os.Unsetenv("HFI_BACKTRACE") // with any value, PSM2 takes six signals
	_ = os.Setenv("IPATH_NO_BACKTRACE", "1")
	for name, value := range map[string]string{
		"HFI_NO_CPUAFFINITY": "1",
		// A rail's new endpoint is opened before its old one is closed.
		"PSM2_MULTI_EP": "1",
		// PSM2 aborts if it cannot read from a peer on the same host, as after that was killed.
		"PSM2_KASSIST_MODE": "none",
		// A cached registration would keep its key alive after its link, and the cache hooks mmap.
		"FI_MR_CACHE_MAX_COUNT": "0",
		"FI_MR_CACHE_MONITOR":   "disabled",
		// Without that cache, cxi would map the buffer within each write or read, though it is registered.
		"FI_CXI_HYBRID_MR_DESC": "1",
		// A build for CUDA would make a context on a GPU that belongs to a job.
		"FI_HMEM": "system",
		// EFA pins a packet's room for each entry of its queues, and would take it from jobs' huge pages.
		"FI_EFA_USE_HUGE_PAGE": "0",
		"FI_EFA_TX_SIZE":       "1024",
		"FI_EFA_RX_SIZE":       "1024",
	} {
		if _, set := os.LookupEnv(name); !set {
			_ = os.Setenv(name, value) // fails only for a bad name
		}
	}
}
