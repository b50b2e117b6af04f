package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
)

const diskSize = 128 << 20

func (d *workDir) disk(number int) string { return filepath.Join(d.path, guestName(number)+".img") }

// makeDisk makes a guest's disk, with an empty ext4 that has nothing left to initialise.
func makeDisk(ctx context.Context, path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err := errors.Join(file.Truncate(diskSize), file.Close()); err != nil {
		return err
	}
	_, err = runTool(ctx, tool("mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", path))
	return err
}

// MountDisk mounts the disk of a guest that has one. It is needed after each boot.
func (g *Guest) MountDisk(ctx context.Context, dir string) error {
	_, err := g.Run(ctx, "modprobe -a virtio_blk crc32c_generic ext4 && mkdir -p "+dir+" && mount /dev/vda "+dir)
	return err
}
