package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"time"
)

const (
	kernelPackage   = "linux-image-6.12-amd64"
	downloadTimeout = 15 * time.Minute
)

var kernelDependency = regexp.MustCompile(`Depends: (linux-image-\S+)`)

// kernel is an unpacked Debian kernel package. It is not installed on the host.
type kernel struct {
	root    string
	version string
}

func (k kernel) image() string   { return filepath.Join(k.root, "boot", "vmlinuz-"+k.version) }
func (k kernel) modules() string { return filepath.Join(k.root, "lib", "modules") }

// cachedKernel returns the guests' kernel, fetching it the first time. It is
// unpacked aside and renamed into place, so one that is there is complete.
func cachedKernel(ctx context.Context, progress func(string)) (kernel, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return kernel{}, err
	}
	cache = filepath.Join(cache, "rdmaprobed", "kernels")
	root := filepath.Join(cache, kernelPackage)
	if hasFile(root) {
		return openKernel(root)
	}

	progress(fmt.Sprintf("downloading %s to %s (about 100 MB, once)", kernelPackage, cache))
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	lock, err := awaitLock(ctx, cache, downloadTimeout)
	if err != nil {
		return kernel{}, err
	}
	defer lock.Close()
	if !hasFile(root) { // the lock's last holder may have fetched it
		if err := fetchKernel(ctx, root); err != nil {
			return kernel{}, fmt.Errorf("fetch %s (it is in Debian 12's security suite; try apt-get update): %w",
				kernelPackage, err)
		}
	}
	return openKernel(root)
}

func openKernel(root string) (kernel, error) {
	k := kernel{root: root}
	versions, err := os.ReadDir(k.modules())
	if err != nil || len(versions) != 1 {
		return kernel{}, fmt.Errorf("%s does not hold the modules of one kernel: delete %s", k.modules(), root)
	}
	k.version = versions[0].Name()
	return k, nil
}

// fetchKernel must be called with the cache locked.
func fetchKernel(ctx context.Context, root string) error {
	interrupted, _ := filepath.Glob(root + ".partial*")
	for _, dir := range interrupted {
		_ = os.RemoveAll(dir) // only wasted space is at stake
	}
	scratch, err := os.MkdirTemp(filepath.Dir(root), filepath.Base(root)+".partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	archive, err := downloadKernel(ctx, scratch)
	if err != nil {
		return err
	}
	unpacked := filepath.Join(scratch, "root")
	if _, err := runTool(ctx, tool("dpkg-deb", "--extract", archive, unpacked)); err != nil {
		return err
	}
	k, err := openKernel(unpacked)
	if err != nil {
		return err
	}
	if _, err := runTool(ctx, tool("depmod", "--basedir", unpacked, k.version)); err != nil {
		return err
	}
	return os.Rename(unpacked, root)
}

// downloadKernel puts in dir the image that kernelPackage stands for today.
func downloadKernel(ctx context.Context, dir string) (archive string, err error) {
	query := tool("apt-cache", "depends", kernelPackage)
	query.Env = append(os.Environ(), "LC_ALL=C")
	depends, err := runTool(ctx, query)
	if err != nil {
		return "", err
	}
	image := kernelDependency.FindStringSubmatch(depends)
	if image == nil {
		return "", fmt.Errorf("apt knows no image for it: %q", depends)
	}
	download := tool("apt-get", "download", "-q", image[1])
	download.Dir = dir
	if _, err := runTool(ctx, download); err != nil {
		return "", err
	}
	files, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	if len(files) != 1 {
		return "", fmt.Errorf("apt-get download %s made %d files, want 1", image[1], len(files))
	}
	return filepath.Join(dir, files[0].Name()), nil
}
