package control

import (
	"bufio"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rdmaprobed/rdmaprobed/probe"
)

const (
	pingInterval = 3 * time.Second
	// SilenceLimit is how long a peer may send nothing before its session is closed.
	SilenceLimit = 10 * time.Second
	// maxHandlers is how many of a peer's requests are served at once.
	maxHandlers = 256
)

// Handler answers a request, on a goroutine of its own. ctx ends with the session.
type Handler func(ctx context.Context, request Request) Reply

// Session is a control connection after its handshake. Either end may call the other.
type Session struct {
	// Overloaded, if set before Serve, is told of each request refused as one too many.
	Overloaded func()

	socket    net.Conn
	conn      net.Conn          // the socket, or TLS over it
	peerKey   ed25519.PublicKey // nil without TLS
	dialed    bool
	readLimit uint32
	ctx       context.Context
	end       context.CancelCauseFunc

	began time.Time
	heard atomic.Int64 // when the last message came, in nanoseconds after began

	writing sync.Mutex

	mu     sync.Mutex
	lastID uint64
	calls  map[uint64]chan Reply
}

func newSession(conn net.Conn, dialed bool) *Session {
	ctx, end := context.WithCancelCause(context.Background())
	return &Session{
		socket: conn, conn: conn, dialed: dialed, readLimit: maxFrame, began: time.Now(),
		ctx: ctx, end: end, calls: map[uint64]chan Reply{},
	}
}

// Local is this end's address.
func (s *Session) Local() netip.AddrPort { return addrPort(s.socket.LocalAddr()) }

// Remote is the other end's address.
func (s *Session) Remote() netip.AddrPort { return addrPort(s.socket.RemoteAddr()) }

func addrPort(address net.Addr) netip.AddrPort {
	parsed, _ := netip.ParseAddrPort(address.String())
	return netip.AddrPortFrom(parsed.Addr().Unmap(), parsed.Port())
}

// Began is when the connection was made.
func (s *Session) Began() time.Time { return s.began }

// IsSteady reports whether the session is past its start, and the other end has not missed a ping.
func (s *Session) IsSteady() bool {
	const latePing = pingInterval + 2*time.Second
	age := time.Since(s.began)
	return s.ctx.Err() == nil && age > SilenceLimit && age-time.Duration(s.heard.Load()) < latePing
}

// Close ends the session.
func (s *Session) Close() { s.fail(net.ErrClosed) }

func (s *Session) fail(cause error) {
	s.end(cause)
	// Closing TLS itself could block in a write. The first cause is the one to report.
	_ = s.socket.Close()
}

// Serve reads until the session or ctx ends, waits for its handlers, and says
// why it ended. Calls are answered only while it runs.
func (s *Session) Serve(ctx context.Context, handle Handler) error {
	defer context.AfterFunc(ctx, s.Close)()
	var workers sync.WaitGroup
	if s.dialed {
		workers.Go(s.ping)
	}
	free := make(chan struct{}, maxHandlers)
	for in := bufio.NewReader(s.conn); s.ctx.Err() == nil; {
		message, err := s.read(in)
		switch {
		case err != nil:
			s.fail(err)
		case message.Reply != nil:
			s.deliver(message.ID, *message.Reply)
		case message.Request == nil: // a later release may send other kinds of message
		case message.Request.Ping != nil:
			s.reply(message.ID, Reply{})
		case len(free) == maxHandlers:
			if s.Overloaded != nil {
				s.Overloaded()
			}
			s.reply(message.ID, Refuse(probe.Errorf(probe.Busy, "more than %d requests at once", maxHandlers)))
		default:
			free <- struct{}{}
			workers.Go(func() {
				s.reply(message.ID, handle(s.ctx, *message.Request))
				<-free
			})
		}
	}
	workers.Wait()
	return context.Cause(s.ctx)
}

func (s *Session) read(in io.Reader) (envelope, error) {
	if err := s.conn.SetReadDeadline(time.Now().Add(SilenceLimit)); err != nil {
		return envelope{}, err
	}
	message, err := readFrame(in, s.readLimit)
	switch {
	case err == nil:
		s.heard.Store(int64(time.Since(s.began)))
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("the peer has said nothing for %v", SilenceLimit)
	case errors.Is(err, io.EOF):
		err = errors.New("the peer closed the connection")
	}
	return message, err
}

// ping gives both ends something to read within the silence limit. All sessions
// ping at the same wall-clock times, so that a node wakes once for all pings.
func (s *Session) ping() {
	untilNext := func() time.Duration { return pingInterval - time.Duration(time.Now().UnixNano())%pingInterval }
	timer := time.NewTimer(untilNext())
	defer timer.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-timer.C:
			s.write(envelope{ID: s.nextID(nil), Request: &Request{Ping: &struct{}{}}})
			timer.Reset(untilNext())
		}
	}
}

func (s *Session) nextID(replies chan Reply) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	if replies != nil {
		s.calls[s.lastID] = replies
	}
	return s.lastID
}

func (s *Session) forget(id uint64) chan Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	replies := s.calls[id]
	delete(s.calls, id)
	return replies
}

func (s *Session) deliver(id uint64, reply Reply) {
	if replies := s.forget(id); replies != nil {
		replies <- reply
	}
}

func (s *Session) reply(id uint64, reply Reply) {
	if id != 0 {
		s.write(envelope{ID: id, Reply: &reply})
	}
}

func (s *Session) write(message envelope) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.send(message)
}

// send needs s.writing, and ends the session if it fails.
func (s *Session) send(message envelope) {
	frame, err := encodeFrame(message)
	if err == nil {
		err = s.conn.SetWriteDeadline(time.Now().Add(SilenceLimit))
	}
	if err == nil {
		_, err = s.conn.Write(frame)
	}
	if err != nil {
		s.fail(err)
	}
}

// Notify sends a request that gets no reply.
func (s *Session) Notify(request Request) { s.write(envelope{Request: &request}) }

// Call sends a request and waits for its reply, for at most the silence limit.
// Without one, the error's reason is no_control.
func (s *Session) Call(ctx context.Context, request Request) (Reply, error) {
	return s.CallWithin(ctx, SilenceLimit, request)
}

// CallWithin is Call for a request that may take long. A peer that falls silent still ends it.
func (s *Session) CallWithin(ctx context.Context, limit time.Duration, request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	replies := make(chan Reply, 1)
	id := s.nextID(replies)
	defer s.forget(id)
	s.write(envelope{ID: id, Request: &request})

	select {
	case reply := <-replies:
		return reply, reply.err()
	case <-ctx.Done():
		return Reply{}, probe.Errorf(probe.NoControl, "the peer's daemon did not answer over control")
	case <-s.ctx.Done():
	}
	select {
	case reply := <-replies: // it came just before the end
		return reply, reply.err()
	default:
		return Reply{}, probe.Errorf(probe.NoControl, "control connection lost: %v", context.Cause(s.ctx))
	}
}
