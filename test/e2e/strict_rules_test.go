//go:build lab && long

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/strictnic"
)

type offence struct {
	name    string // in the offender
	rule    string // that is recorded; none where a program has no way to know
	failure string // that the offender sees
	nic     func(*strictnic.NIC)
}

func inlineLimit(bytes int) func(*strictnic.NIC) {
	return func(nic *strictnic.NIC) { nic.Inline = bytes }
}

var offences = []offence{
	{"unsignalled_sends", "send_slots", "ibv_post_send: ENOMEM", nil},
	{"unpolled_send", "send_slots", "ibv_post_send: ENOMEM", nil},
	{"many_receives", "receive_slots", "ibv_post_recv: ENOMEM", nil},
	{"small_cq", "cq_overrun", "ibv_poll_cq: EIO", nil},
	{"deep_reads_in", "read_depth", "ibv_modify_qp: EINVAL", nil},
	{"deep_reads_out", "read_depth", "ibv_modify_qp: EINVAL", nil},
	{"read_without_depth", "read_depth", "ibv_post_send: EINVAL", nil},
	{"reads_beyond_peer", "read_depth", "completion: remote invalid request error",
		func(nic *strictnic.NIC) { nic.Reads = 16 }},
	{"large_inline_queue", "", "ibv_create_qp: EINVAL", nil},
	{"large_inline_write", "inline", "ibv_post_send: ENOMEM", inlineLimit(0)},
	{"large_inline_write", "inline", "ibv_post_send: ENOMEM", inlineLimit(48)},
	{"large_inline_write", "inline", "ibv_post_send: ENOMEM", inlineLimit(101)},
	{"inline_read", "inline", "ibv_post_send: EINVAL", nil},
	{"large_mtu", "path_mtu", "ibv_modify_qp: EINVAL", func(nic *strictnic.NIC) { nic.MTU = 512 }},
	{"atomic_unasked", "atomics", "ibv_post_send: EINVAL", func(nic *strictnic.NIC) { nic.Atomics = false }},
	{"misaligned_atomic", "atomics", "ibv_post_send: EINVAL", nil},
	{"init_without_pkey", "attribute_mask", "ibv_modify_qp: EINVAL", nil},
	{"rtr_without_rnr_timer", "attribute_mask", "ibv_modify_qp: EINVAL", nil},
	{"rts_without_timeout", "attribute_mask", "ibv_modify_qp: EINVAL", nil},
	{"rts_with_mtu", "attribute_mask", "ibv_modify_qp: EINVAL", nil},
	{"remote_write_alone", "access", "ibv_reg_mr: EINVAL", nil},
	{"memory_flag_on_qp", "access", "ibv_modify_qp: EINVAL", nil},
	{"read_into_read_only", "access", "completion: local protection error", nil},
	{"write_without_right", "access", "completion: remote access error", nil},
	{"kept_cq_event", "unacknowledged_event", "ibv_destroy_cq: EBUSY", nil},
	{"kept_async_event", "unacknowledged_event", "ibv_close_device: EBUSY", nil},
	{"kept_cm_event", "unacknowledged_event", "rdma_destroy_id: EBUSY", nil},
}

func TestStrictNICCatchesEachOffenceAndPassesItsControl(t *testing.T) {
	n := nodes(t, 1, plain)[0]
	offender, err := installCompiled(strictnic.BuildOffender)
	testkit.Check(t, err)
	for _, o := range offences {
		t.Run(o.name, func(t *testing.T) {
			nic := strictnic.Modest()
			if o.nic != nil {
				o.nic(&nic)
			}
			for beyond, want := range []struct{ outcome, rule string }{{"ok", ""}, {o.failure, o.rule}} {
				ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
				output, err := n.Run(ctx,
					fmt.Sprintf("%s %s %d; cat %[4]s; rm %[4]s", onNIC(t, nic, offender), o.name, beyond, strictLog))
				cancel()
				testkit.Check(t, err)
				outcome, logged, _ := strings.Cut(output, "\n")
				log, err := strictnic.ParseLog(logged)
				testkit.Check(t, err)
				var rules []string
				for _, violation := range log.Violations {
					rules = append(rules, violation.Rule)
				}
				if outcome != want.outcome || strings.Join(slices.Compact(rules), " ") != want.rule {
					t.Errorf("%d beyond the edge gave %q and %+v, want %+v", beyond, outcome, log.Violations, want)
				}
			}
		})
	}
}
