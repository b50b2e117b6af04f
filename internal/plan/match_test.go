package plan

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/config"
	"github.com/rdmaprobed/rdmaprobed/internal/control"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

// portsOf reads "NAME ADDRESS...; NAME ADDRESS...". An address without a mask is an InfiniBand port's GID.
func portsOf(text string) (rails []Rail) {
	for port := range strings.SplitSeq(text, ";") {
		words := strings.Fields(port)
		rail := Rail{Rail: config.Rail{Name: words[0]}, Discovered: true, Info: probe.PortInfo{LinkLayer: probe.Ethernet}}
		for _, word := range words[1:] {
			if strings.Contains(word, "/") {
				rail.Info.Addresses = append(rail.Info.Addresses, netip.MustParsePrefix(word))
			} else {
				rail.Info.LinkLayer, rail.Info.GID = probe.InfiniBand, word
			}
		}
		rails = append(rails, rail)
	}
	return rails
}

func describeAll(rails []Rail) (described []control.Rail) {
	for _, rail := range rails {
		told := rail.Describe()
		told.Up = true
		described = append(described, told)
	}
	return described
}

// settle makes every trial that is asked for. Only the pairs in answering, as in "a>b", answer.
func settle(near []Rail, far []control.Rail, answering string) (pairs string, trials int) {
	peer := &Remote{Rails: far, Known: true, Trials: map[Pair]Trial{}}
	matching := Match(near, peer, nil)
	for ; len(matching.Trials) > 0; matching = Match(near, peer, nil) {
		for _, pair := range matching.Trials {
			peer.Trials[pair] = Trial{Answered: slices.Contains(strings.Fields(answering), pair.Near+">"+pair.Far)}
		}
	}
	var words []string
	for _, pair := range matching.Pairs {
		words = append(words, pair.Near+">"+pair.Far)
	}
	return strings.Join(words, " "), len(peer.Trials)
}

func TestDiscoveredPortsPairBySubnetThenByAnswerThenByName(t *testing.T) {
	for name, test := range map[string]struct {
		near, far, answering, want string
		trials                     int
	}{
		"a subnet needs no trial": {
			near: "a 10.0.0.1/24; b 10.1.0.1/24", far: "a 10.1.0.2/24; c 10.0.0.2/24", want: "a>c b>a",
		},
		"a VLAN's subnet": {
			near: "a 10.0.0.1/24; b 10.1.0.1/24", far: "a 10.7.0.2/24 10.1.0.2/24; b 10.0.0.2/24", want: "a>b b>a",
		},
		"InfiniBand subnets": {
			near: "a fec0:0:0:1::1; b fec0:0:0:2::1", far: "a fec0:0:0:2::2; b fec0:0:0:1::2", want: "a>b b>a",
		},
		"two fabrics with the default prefix": {
			near: "a fe80::1; b fe80::2", far: "a fe80::3; b fe80::4", answering: "a>b b>a", want: "a>b b>a", trials: 4,
		},
		"like link layers": {
			near: "a fe80::1; b 10.0.0.1/24", far: "a 10.0.0.2/24; b fe80::2", answering: "a>b", want: "a>b b>a", trials: 1,
		},
		"names where all answer": {
			near: "a fe80::1; b fe80::2", far: "a fe80::3; b fe80::4", answering: "a>a a>b b>a b>b", want: "a>a b>b", trials: 2,
		},
		"names where none answers": {
			near: "a 10.0.1.1/24; b 10.1.1.1/24", far: "a 10.0.2.1/24; b 10.1.2.1/24", want: "a>a b>b", trials: 4,
		},
		"nothing in common": {
			near: "a 10.0.0.1/24; b 10.1.0.1/24", far: "a 10.0.0.2/24; c 10.2.0.2/24", want: "a>a", trials: 1,
		},
		"more ports than the peer": {
			near: "a 10.0.0.1/24; b 10.0.0.2/24", far: "a 10.0.0.3/24", answering: "a>a b>a", want: "a>a", trials: 1,
		},
	} {
		got, trials := settle(portsOf(test.near), describeAll(portsOf(test.far)), test.answering)
		if got != test.want || trials != test.trials {
			t.Errorf("%s: got %q after %d trials, want %q after %d", name, got, trials, test.want, test.trials)
		}
	}
}

// The first release tells neither interfaces nor GIDs, and pairs by name, or a single port with a single port.
func TestWhatTheFirstReleasePairedStillPairs(t *testing.T) {
	for _, address := range []string{"10.%d.0.%d/24", "10.0.%d.%d/16", "10.%d.%d.1/31", "fe80::%d:%d", "fec0:%d::%d"} {
		for _, names := range [][2]string{{"a b c", "a b c"}, {"a b c", "a b"}, {"a b", "a b c"}, {"a", "z"}} {
			var ends [2][]Rail
			for node := range ends {
				for i, name := range strings.Fields(names[node]) {
					ends[node] = append(ends[node], portsOf(name+" "+fmt.Sprintf(address, i, node+1))...)
				}
			}
			far := describeAll(ends[1])
			var pairs []string
			for i := range far {
				far[i].GID = netip.Addr{}
				if i < len(ends[0]) {
					pairs = append(pairs, ends[0][i].Name+">"+far[i].Name)
				}
			}
			want := strings.Join(pairs, " ")
			for _, answering := range []string{want, ""} {
				if got, _ := settle(ends[0], far, answering); got != want {
					t.Errorf("%q with addresses like %s, where %q answer: got %q", names, address, answering, got)
				}
			}
		}
	}
}
