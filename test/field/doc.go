// Package field tests set-ups that users of RDMA clusters have reported, on Soft-RoCE and with
// only peers in the config. The tests need the build tags lab and long.
package field
