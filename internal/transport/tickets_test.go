package transport

import (
	"bytes"
	"testing"
)

// A ticket is all that we read of rdma_cm's private data.
func FuzzOnlyAnIssuedTicketIsRedeemed(f *testing.F) {
	const lanes = 3
	token := Token{1, 2, 3}
	f.Add(token.Ticket(0))
	f.Add(append(token.Ticket(lanes-1), make([]byte, 38)...))
	f.Add(token.Ticket(lanes))
	f.Add(make([]byte, 56))
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		var tickets Tickets[string]
		tickets.Issue(token, lanes, "owner")
		issued := -1
		for lane := range lanes {
			if bytes.HasPrefix(data, token.Ticket(lane)) {
				issued = lane
			}
		}
		owner, lane, ok := tickets.Redeem(data)
		if ok != (issued >= 0) || ok && (lane != issued || owner != "owner") {
			t.Errorf("%x gave lane %d of %q, %v", data, lane, owner, ok)
		}
	})
}
