//go:build lab && long

package install

import (
	"testing"

	"github.com/rdmaprobed/rdmaprobed/internal/testkit"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/leafspine"
	"github.com/rdmaprobed/rdmaprobed/internal/testkit/lab/node"
)

func TestThePackagedUnitLearnsItsSwitchPortAndNamesACable(t *testing.T) {
	options := leafspine.Options
	options.Systemd = true
	cluster, err := lab.Start(t.Context(), options)
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, cluster.Close()) })
	_, err = cluster.InstallAs(t.Context(), built(t, current).deb, "current.deb")
	testkit.Check(t, err)
	n := node.Of(cluster.Guests, "rdmaprobed")[0]
	installDeb(t, n)
	fabric, err := leafspine.Build(t.Context(), n)
	testkit.Check(t, err)
	testkit.Check(t, fabric.StartAllButFirst(t.Context(), leafspine.NamedSwitches))

	run(t, n, "systemctl start rdmaprobed")
	awaitOutput(t, n, "journalctl --unit rdmaprobed", "this user may not ask lldpd")
	dropIn := []byte("[Service]\nSupplementaryGroups=adm _lldpd\n")
	testkit.Check(t, n.WriteFile(t.Context(), "/etc/systemd/system/rdmaprobed.service.d/lldp.conf", dropIn))
	run(t, n, "systemctl daemon-reload; systemctl restart rdmaprobed")
	testkit.Check(t, fabric.AwaitRails(t.Context(), leafspine.IsMapped))
	want(t, run(t, n, "grep CapBnd /proc/"+property(t, n, "MainPID")+"/status"), "0000000000000000")

	_, err = fabric.Drop(t.Context(), map[string]string{"leaf1": "iifname up1", "spine1": "iifname down1"})
	testkit.Check(t, err)
	awaitOutput(t, n, "rdmaprobed diagnose || true", "cable leaf1 up1 <-> spine1 down1 on rail0 is down")
}
