package kubernetes

import (
	"bytes"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// decode returns the manifest's object of a type. As with the API server's strict
// validation, an unknown or repeated field in any object is an error.
func decode[T runtime.Object](t *testing.T) (found T) {
	t.Helper()
	manifest, err := os.ReadFile("../../packaging/kubernetes/rdmaprobed.yaml")
	must(t, err)
	scheme := runtime.NewScheme()
	must(t, core.AddToScheme(scheme))
	must(t, apps.AddToScheme(scheme))
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	var matches []T
	for document := range bytes.SplitSeq(manifest, []byte("\n---\n")) {
		object, _, err := decoder.Decode(document, nil, nil)
		must(t, err)
		if match, ok := object.(T); ok {
			matches = append(matches, match)
		}
	}
	if len(matches) != 1 {
		t.Fatalf("the manifest has %d of %T", len(matches), found)
	}
	return matches[0]
}

func TestTheDaemonSetSelectsItsOwnPods(t *testing.T) {
	set := decode[*apps.DaemonSet](t)
	selector, err := meta.LabelSelectorAsSelector(set.Spec.Selector)
	must(t, err)
	if selector.Empty() || !selector.Matches(labels.Set(set.Spec.Template.Labels)) {
		t.Errorf("%v does not select %v", selector, set.Spec.Template.Labels)
	}
}

func TestThePodHasTheHostsNetworkAndDevicesAndOnlyIPCLock(t *testing.T) {
	pod := decode[*apps.DaemonSet](t).Spec.Template.Spec
	container := pod.Containers[0]
	if _, devices := container.Resources.Limits["rdma/hca_shared_devices_a"]; !pod.HostNetwork || !devices {
		t.Errorf("hostNetwork is %t, and the limits are %v", pod.HostNetwork, container.Resources.Limits)
	}
	only := &core.Capabilities{Drop: []core.Capability{"ALL"}, Add: []core.Capability{"IPC_LOCK"}}
	if security := container.SecurityContext; security.Privileged != nil ||
		!reflect.DeepEqual(security.Capabilities, only) {
		t.Errorf("got %v", security)
	}
}

func TestTheProbesAskTheWebPort(t *testing.T) {
	container := decode[*apps.DaemonSet](t).Spec.Template.Spec.Containers[0]
	for route, probe := range map[string]*core.Probe{"/-/healthy": container.LivenessProbe,
		"/-/ready": container.ReadinessProbe} {
		isWeb := func(p core.ContainerPort) bool {
			return p.Name == probe.HTTPGet.Port.String() && p.ContainerPort == 14791
		}
		if probe.HTTPGet.Path != route || !slices.ContainsFunc(container.Ports, isWeb) {
			t.Errorf("got %v, want %s on port 14791", probe.HTTPGet, route)
		}
	}
}

func TestTheDaemonIsGivenAConfigThatItAccepts(t *testing.T) {
	set, config := decode[*apps.DaemonSet](t), decode[*core.ConfigMap](t)
	pod := set.Spec.Template.Spec
	volume, container := pod.Volumes[0], pod.Containers[0]
	mount := container.VolumeMounts[0]
	const key = "rdmaprobed.yaml"
	if namespace := decode[*core.Namespace](t).Name; set.Namespace != namespace || config.Namespace != namespace ||
		volume.ConfigMap.Name != config.Name || mount.Name != volume.Name ||
		!slices.Contains(container.Args, "--config.file="+path.Join(mount.MountPath, key)) {
		t.Errorf("%v, %v and %q do not lead to %s/%s", volume, mount, container.Args, config.Namespace, config.Name)
	}

	file := filepath.Join(t.TempDir(), key)
	must(t, os.WriteFile(file, []byte(config.Data[key]), 0o644))
	output, err := exec.Command("go", "-C", "../..", "run", "./cmd/rdmaprobed", "check-config", file).CombinedOutput()
	if err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func TestTheHistoryIsKeptOnTheHost(t *testing.T) {
	pod := decode[*apps.DaemonSet](t).Spec.Template.Spec
	container := pod.Containers[0]
	volume, mount := pod.Volumes[1], container.VolumeMounts[1]
	if volume.HostPath == nil || *volume.HostPath.Type != core.HostPathDirectoryOrCreate ||
		mount.Name != volume.Name || mount.ReadOnly ||
		!slices.Contains(container.Env, core.EnvVar{Name: "STATE_DIRECTORY", Value: mount.MountPath}) {
		t.Errorf("%v, %v and %v do not lead to a directory of the host", volume, mount, container.Env)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
