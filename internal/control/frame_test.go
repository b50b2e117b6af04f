package control

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/api"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// Released daemons speak this. Add to it, and never change what is there.
//
//go:embed testdata/version1.jsonl
var version1 string

func framed(body string) []byte {
	size := len(body)
	return append([]byte{byte(size >> 24), byte(size >> 16), byte(size >> 8), byte(size)}, body...)
}

func version1Messages() []envelope {
	handle := Handle{Slot: 5, Serial: 6}
	spec := probe.Spec{
		Kind: probe.Bandwidth, Op: probe.Read, Size: 64, Timeout: 2 * time.Second, DSCP: 26, ServiceLevel: 1, AckTimeout: 14, RetryCount: 6,
		Samples: 5, Wait: probe.WaitAuto, Inline: 220, StallThreshold: time.Millisecond,
		Bytes: 4096, MaxDuration: 100 * time.Millisecond, QPs: 2, Depth: 16, PostList: 4, ReadDepth: 8, RxDepth: 512,
		Bidirectional: true, RelaxedOrdering: true, Verify: true, Connections: 3,
	}
	up := Rail{Name: "r0", Transport: "verbs", Up: true, Epoch: 3, LinkLayer: "Ethernet", Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.2/24")}}
	at := time.Date(2026, 1, 2, 3, 15, 0, 0, time.UTC)
	episode := api.Episode{
		Subject: api.Subject{Peer: "a", Rail: "r0", PeerRail: "r1", Probe: "small", Path: 1},
		State:   api.Down, Reason: probe.Timeout, Began: at, Ended: at, Count: 3, Level: 0.5, Usual: 0.25,
	}
	return []envelope{
		{ID: 1, Request: &Request{Hello: &Hello{Version: 1, MinVersion: 1, Node: "a", Instance: "A", Guest: true}}},
		{ID: 1, Reply: &Reply{Welcome: &Welcome{Version: 1, Node: "b", Group: "r7", Instance: "B", Rails: Rails{Revision: 2, List: []Rail{up}}}}},
		{Request: &Request{Rails: &Rails{Revision: 4, List: []Rail{{Name: "r1", Transport: "tcp", Spare: true, Detail: "no cable"}}}}},
		{ID: 2, Request: &Request{Ping: &struct{}{}}},
		{ID: 2, Reply: &Reply{}},
		{ID: 3, Request: &Request{Open: &Open{
			Handle: handle, Rail: "r0", Needs: []string{"x"},
			Offer: probe.Offer{Spec: spec, Connect: "cm", Address: []byte("{}"), Route: probe.Route{
				From: netip.MustParseAddr("192.0.2.1"), To: netip.MustParseAddr("192.0.2.2"), FlowLabel: 7}},
		}}},
		{ID: 3, Reply: &Reply{Address: []byte("{}")}},
		{ID: 4, Request: &Request{Admit: &Admit{Handle: handle, Seed: math.MaxUint64, Force: true}}},
		{ID: 4, Reply: &Reply{Refusal: &probe.Error{Reason: probe.Busy, Detail: "taken"}}},
		{ID: 5, Request: &Request{Finish: &Finish{Handle: handle, Bytes: 4096, Failed: true}}},
		{ID: 5, Reply: &Reply{Finished: &Finished{Reason: probe.Corrupt, Detail: "wrong", Bytes: 2048, BytesPerSecond: 1.5}}},
		{Request: &Request{Close: &handle}},
		{ID: 6, Request: &Request{Goodbye: &struct{}{}}},
		{Request: &Request{Keep: &Keep{Slots: []uint64{5}, Serial: 9}}},
		{ID: 7, Request: &Request{Report: &ReportQuestion{Ago: Ago{Since: 300, Until: 1.5}}}},
		{ID: 7, Reply: &Reply{Report: &api.Report{
			Time: at, Started: at, Problems: []string{"none"}, Excused: []string{"r1"}, Cut: true, Episodes: []api.Episode{episode},
			Rails:   []api.Rail{{Name: "r0", Up: true, Detail: "fine", Device: "mlx5_0", Addresses: []string{"192.0.2.2"}, Rate: 1e9}},
			Peers:   []api.Peer{{Name: "a", Latency: 0.5}},
			Bundles: []api.Bundle{{Rail: "r0", Probe: "small", Kind: probe.Latency, Size: 64, Paths: 2, PerSecond: 5, To: []string{"r1"}, Inside: 0.25, Across: 0.5}},
		}}},
		{ID: 8, Request: &Request{Pair: &PairQuestion{Peer: "a"}}},
		{ID: 8, Reply: &Reply{Pair: &api.Pair{Src: "b", Dst: "a", Time: at, Links: []api.PairLink{
			{Usual: 0.25, Samples: []float32{0.5}, History: []api.Point{{Ago: 10, Level: 0.5}}, Episodes: []api.Episode{episode}},
		}}}},
		{Request: &Request{Recheck: &Recheck{Rail: "r0", Kind: probe.CM}}},
		{Request: &Request{Rails: &Rails{List: []Rail{{Name: "r2", Interface: "ib0", GID: netip.MustParseAddr("fe80::2")}}}}},
		{ID: 10, Request: &Request{Running: &struct{}{}}},
		{ID: 9, Request: &Request{Inspect: &Inspect{Rail: "r0", From: up.Addresses[0].Addr().Prev(), To: up.Addresses[0].Addr(), Neighbour: "02:00:00:00:00:02"}}},
		{ID: 9, Reply: &Reply{Inspected: &Inspected{Holders: []string{"eth1"}, Path: Path{
			Interface: "eth0", MAC: "02:00:00:00:00:03", MTU: 1500, NoRoute: true, Gateway: netip.MustParseAddr("192.0.2.9"),
			Neighbour: "02:00:00:00:00:09", Static: true, Unanswered: true,
		}}}},
		{ID: 11, Request: &Request{Survey: &struct{}{}}},
		{ID: 12, Request: &Request{Expect: "C"}},
		{ID: 13, Request: &Request{Measure: &Measure{Peer: "a", Instance: "C", Force: true}}},
		{ID: 13, Reply: &Reply{Readings: []api.Reading{{Subject: episode.Subject, Level: 0.5, Reason: probe.Busy, Detail: "taken"}}}},
		{ID: 14, Request: &Request{Trace: &handle}},
		{ID: 14, Reply: &Reply{Traced: &Traced{Hops: []netip.Addr{up.Addresses[0].Addr()}, Problem: "silent"}}},
		{Request: &Request{Starved: "too many open files"}},
	}
}

func TestVersion1KeepsItsWireFormat(t *testing.T) {
	lines, messages := strings.Split(strings.TrimSpace(version1), "\n"), version1Messages()
	if len(lines) != len(messages) {
		t.Fatalf("%d lines for %d messages", len(lines), len(messages))
	}
	for i, message := range messages {
		wire := framed(lines[i])
		var written, want any // the order of keys is free
		frame := testkit.Must(encodeFrame(message))
		testkit.Check(t, errors.Join(json.Unmarshal(frame[4:], &written), json.Unmarshal(wire[4:], &want)))
		if !bytes.Equal(frame[:4], wire[:4]) || !reflect.DeepEqual(written, want) {
			t.Errorf("line %d is written as %q", i+1, frame)
		}
		if got, err := readFrame(bytes.NewReader(wire), maxFrame); err != nil || !reflect.DeepEqual(got, message) {
			t.Errorf("line %d is read as %+v, %v", i+1, got, err)
		}
	}
}

func TestAnOversizedMessageIsNotSent(t *testing.T) {
	if _, err := encodeFrame(envelope{Reply: &Reply{Address: make([]byte, maxFrame)}}); err == nil {
		t.Error("it was encoded")
	}
}

// Whatever is accepted takes exactly its frame, and survives being sent on.
func FuzzFrame(f *testing.F) {
	for line := range strings.Lines(version1) {
		f.Add(framed(line))
	}
	for _, odd := range [][]byte{nil, {0, 0}, {0, 0, 0, 0}, {255, 255, 255, 255}, framed("null"), framed(`{"id":-1}`), framed("{}")[:5]} {
		f.Add(odd)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		in := bytes.NewReader(wire)
		message, err := readFrame(in, maxHello)
		if err != nil {
			return
		}
		if taken := wire[:len(wire)-in.Len()]; !bytes.Equal(taken, framed(string(taken[4:]))) || len(taken) > 4+maxHello {
			t.Fatalf("it took %q", taken)
		}
		once, err := encodeFrame(message)
		if err != nil {
			t.Fatal(err)
		}
		if message, err = readFrame(bytes.NewReader(once), maxFrame); err != nil {
			t.Fatal(err)
		}
		if twice, err := encodeFrame(message); err != nil || !bytes.Equal(once, twice) {
			t.Fatalf("%q became %q, %v", once, twice, err)
		}
	})
}
