package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

const (
	// A CM probe or a transfer holds more for a moment, so a census is the least of several looks.
	looks        = 8
	betweenLooks = 700 * time.Millisecond
	// flatMemory is how much resident memory may grow in the second half.
	flatMemory = 1.10
	memory     = "resident KiB"
)

// census is what a daemon holds, by kind.
type census map[string]int

// counting prints a kind and its count on each line, given the daemon as $p.
const counting = `
exec 3<>/dev/tcp/127.0.0.1/14791; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
sed -n 's/^go_goroutines /goroutines=/p' <&3; exec 3<&-
echo threads=$(ls /proc/$p/task | wc -l)
echo descriptors=$(ls /proc/$p/fd | wc -l)
for kind in qp mr pd cq cm_id; do echo $kind=$(rdma resource show $kind | grep -c rdmaprobed); done
awk '/^VmRSS/ {print "` + memory + `=" $2}' /proc/$p/status`

func takeCensus(ctx context.Context, n *node.Node) (census, error) {
	least := census{}
	for range looks {
		output, err := n.Run(ctx, fmt.Sprintf("p=%d; %s", n.Daemon.PID(), counting))
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(output) {
			kind, text, _ := strings.Cut(strings.TrimSpace(line), "=")
			count, err := strconv.Atoi(text)
			if err != nil {
				return nil, fmt.Errorf("the census printed %q", output)
			}
			if before, seen := least[kind]; !seen || count < before {
				least[kind] = count
			}
		}
		time.Sleep(betweenLooks)
	}
	return least, nil
}

func judge(start, halfway, end census) (err error) {
	for kind, count := range end {
		switch {
		case kind == memory && float64(count) > flatMemory*float64(halfway[kind]):
			err = errors.Join(err, fmt.Errorf("%s grew from %d to %d in the second half", kind, halfway[kind], count))
		case kind != memory && count > start[kind]:
			err = errors.Join(err, fmt.Errorf("%s grew from %d to %d", kind, start[kind], count))
		}
	}
	return err
}
