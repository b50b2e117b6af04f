package lab

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"time"
)

// Rails is the number of RDMA rails that a guest has.
const Rails = 2

// networks are in the order of a guest's interfaces, which init.sh names and addresses.
var networks = []string{"rail0", "rail1", "mgmt"}

func guestName(number int) string { return fmt.Sprintf("node%d", number) }

func mgmtAddr(number int) netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, byte(number)}) }

func railAddr(number, rail int) netip.Addr {
	subnet := [Rails][3]byte{{192, 0, 2}, {198, 51, 100}}[rail]
	return netip.AddrFrom4([4]byte{subnet[0], subnet[1], subnet[2], byte(number)})
}

// startSwitch runs an Ethernet switch whose ports are Unix sockets in dir.
func startSwitch(ctx context.Context, dir string) (*child, error) {
	const longestDir = 108 - len("/.4194304-00000\x00") // sun_path, less a port's name
	if len(dir) > longestDir {
		return nil, fmt.Errorf("%s is too long a path for Unix sockets: set TMPDIR to a shorter one", dir)
	}
	cmd := tool("vde_switch", "--sock", dir)
	// The switch exits when its input ends. cmd holds the pipe open until it is reaped.
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	sw, err := startChild(cmd)
	if err != nil {
		return nil, err
	}
	err = Await(ctx, 30*time.Second, func() error {
		_, err := os.Stat(filepath.Join(dir, "ctl"))
		return err
	})
	if err != nil {
		sw.kill()
		return nil, fmt.Errorf("start vde_switch: %w\n%s", err, lastLines(sw.output.String()))
	}
	return sw, nil
}
