// Command roundtrip shows the public packages at work. Run it on two hosts, each
// with the other's RDMA address, and scrape rdmaprobe_latency_seconds on :14791.
//
//	roundtrip 192.0.2.2
package main

import (
	"context"
	"encoding/json"
	"log"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rdmaprobed/rdmaprobed/exporter"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// offerPort is where each copy takes the other's offers, as JSON over TCP.
const offerPort = "14790"

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: roundtrip PEER_ADDRESS")
	}
	peer, err := netip.ParseAddr(os.Args[1])
	check(err)
	port, err := new(probe.Host).Open(probe.PortConfig{})
	check(err)
	offers, err := net.Listen("tcp", ":"+offerPort)
	check(err)
	go respond(port, offers)

	metrics := exporter.New(exporter.Options{})
	prometheus.MustRegister(metrics)
	series := metrics.Link(probe.LinkID{SrcRail: port.Info().Device, Dst: peer.String(), Probe: "write"})
	go func() {
		for range time.Tick(time.Second) {
			log.Print(measure(port, peer, series))
		}
	}()
	web, err := exporter.Listen(exporter.ListenConfig{Addresses: []string{":14791"}})
	check(err)
	check(web.Serve(context.Background(), promhttp.Handler()))
}

// measure connects a link, and runs it once a second until it fails.
func measure(port *probe.Port, peer netip.Addr, series *exporter.Link) error {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(peer.String(), offerPort), time.Second)
	if err != nil {
		return err
	}
	defer conn.Close()
	exchange := func(_ context.Context, offer probe.Offer) (address []byte, err error) {
		_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
		if err := json.NewEncoder(conn).Encode(offer); err != nil {
			return nil, err
		}
		err = json.NewDecoder(conn).Decode(&address)
		return address, err
	}
	route := probe.Route{To: peer}
	if addresses := port.Info().Addresses; len(addresses) > 0 {
		route.From = addresses[0].Addr()
	}
	link, err := port.Connect(context.Background(), probe.Defaults(probe.Latency, probe.Write), route, exchange)
	if err != nil {
		return err
	}
	defer link.Close()
	for {
		result := link.Run(context.Background())
		series.Record(time.Now(), &result)
		if err := result.Err(); err != nil {
			return err
		}
		time.Sleep(time.Second)
	}
}

// respond serves one caller at a time, and trusts it. The daemon checks its callers.
func respond(port *probe.Port, offers net.Listener) {
	for {
		conn, err := offers.Accept()
		check(err)
		log.Print(serve(port, conn))
	}
}

// serve keeps a responder until the caller hangs up.
func serve(port *probe.Port, conn net.Conn) error {
	defer conn.Close()
	var offer probe.Offer
	requests := json.NewDecoder(conn)
	if err := requests.Decode(&offer); err != nil {
		return err
	}
	responder, err := port.Accept(context.Background(), offer)
	if err != nil {
		return err
	}
	defer responder.Close()
	if err := json.NewEncoder(conn).Encode(responder.Address()); err != nil {
		return err
	}
	return requests.Decode(&offer)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
