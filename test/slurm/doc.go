// Package slurm tests the installed hooks with Debian's slurmctld and slurmd. Its hosts are
// network namespaces with tcp rails, so it boots no guest. Its tests have the build tag long,
// and need root or sudo.
package slurm
