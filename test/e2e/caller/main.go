// Command caller runs in a lab guest. It makes rdma_cm connects that are bound
// to fail, through the real transport, and prints what came of them as JSON.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/rdmaprobed/rdmaprobed/cm"
	"github.com/rdmaprobed/rdmaprobed/internal/transport"
	"github.com/rdmaprobed/rdmaprobed/internal/transport/rc"
	"github.com/rdmaprobed/rdmaprobed/probe"
)

type report struct {
	Outcomes      map[string]int // by "STEP REASON"
	Last          string
	Before, After string // what the process holds
}

func main() {
	var to netip.AddrPort
	flag.TextVar(&to, "to", to, "the address and port to call")
	count := flag.Int("count", 1, "how many connects")
	timeout := flag.Duration("timeout", 20*time.Second, "for each connect")
	user := flag.Int("setuid", 0, "only show what becoming this user does to an open rdma_cm channel")
	flag.Parse()
	if *user != 0 {
		if err := changeUser(*user); err != nil {
			log.Fatal(err)
		}
		return
	}
	result, err := call(to, *count, *timeout)
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(result)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func call(to netip.AddrPort, count int, timeout time.Duration) (result report, err error) {
	endpoint, err := new(rc.Driver).Open(transport.Settings{Selector: transport.Selector{Device: "rxe0"}})
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, endpoint.Close()) }()
	spec := transport.Spec{Route: transport.Route{Local: endpoint.Info().Addresses[0].Addr(), Remote: to.Addr()},
		Initiator: true, Lanes: 1, AckTimeout: 14}
	withoutToken := fmt.Appendf(nil, `{"mtu": 1024, "reads_in": 1, "port": %d}`, to.Port())

	result.Outcomes = map[string]int{}
	for i := range count + 1 {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		_, failure := endpoint.TimeSetups(ctx, spec, withoutToken)
		cancel()
		if failure == nil {
			return result, errors.New("a connect without a token succeeded")
		}
		if i > 0 {
			result.Outcomes[transport.FailedStep(failure)+" "+string(probe.ReasonOf(failure))]++
			result.Last = failure.Error()
		} else if result.Before, err = held(); err != nil { // the first opens the device for librdmacm
			return result, err
		}
	}
	result.After, err = held()
	return result, err
}

func changeUser(user int) error {
	channel, err := cm.NewChannel()
	if err == nil {
		err = syscall.Setuid(user)
	}
	if err == nil {
		_, err = channel.NewID()
	}
	return err
}

func held() (string, error) {
	script := fmt.Sprintf(`ls -l /proc/%d/fd | grep -c infiniband
		for kind in cm_id qp; do rdma resource show $kind | grep -c ' pid %[1]d '; done; true`, os.Getpid())
	counts, err := exec.Command("sh", "-c", script).Output()
	return string(counts), err
}
