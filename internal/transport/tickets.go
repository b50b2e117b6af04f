package transport

import (
	"encoding/binary"
	"sync"
)

// Tickets tells a listener which connections it expects. A ticket is a token
// and a lane; each is valid once.
type Tickets[T any] struct {
	mu     sync.Mutex
	issued map[Token]*ticketBook[T]
}

type ticketBook[T any] struct {
	owner T
	used  []bool
}

// TicketSize is the length of a ticket in bytes.
const TicketSize = len(Token{}) + 2

// Ticket is what the initiator presents for one lane.
func (t Token) Ticket(lane int) []byte {
	return binary.BigEndian.AppendUint16(t[:], uint16(lane))
}

// Issue makes one ticket valid for each of owner's lanes.
func (t *Tickets[T]) Issue(token Token, lanes int, owner T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.issued == nil {
		t.issued = map[Token]*ticketBook[T]{}
	}
	t.issued[token] = &ticketBook[T]{owner: owner, used: make([]bool, lanes)}
}

// Revoke voids the tickets of a token.
func (t *Tickets[T]) Revoke(token Token) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.issued, token)
}

// Redeem uses up a ticket, which may have padding after it.
func (t *Tickets[T]) Redeem(ticket []byte) (owner T, lane int, ok bool) {
	if len(ticket) < TicketSize {
		return owner, 0, false
	}
	token := Token(ticket)
	lane = int(binary.BigEndian.Uint16(ticket[len(token):]))

	t.mu.Lock()
	defer t.mu.Unlock()
	book := t.issued[token]
	if book == nil || lane >= len(book.used) || book.used[lane] {
		return owner, 0, false
	}
	book.used[lane] = true
	return book.owner, lane, true
}
