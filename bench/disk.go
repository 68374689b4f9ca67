package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A syncLatency is the median time, in seconds, to write one payload and fdatasync it: the lower
// bound for a durable push.
type syncLatency struct{ appending, overwriting float64 }

func measureSyncLatency(dir string, payload []byte, span time.Duration) (f syncLatency, err error) {
	file, err := os.CreateTemp(dir, "later-bench-")
	if err != nil {
		return syncLatency{}, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	write := func(slot int) error {
		if _, err := file.WriteAt(payload, int64(slot)*int64(len(payload))); err != nil {
			return err
		}
		return unix.Fdatasync(int(file.Fd()))
	}
	appends, err := sampleDurations(span, write)
	if err != nil {
		return syncLatency{}, err
	}
	overwrites, err := sampleDurations(span, func(i int) error { return write(i % len(appends)) })
	if err != nil {
		return syncLatency{}, err
	}
	return syncLatency{computeQuantile(appends, 0.5), computeQuantile(overwrites, 0.5)}, nil
}

// syncDisk writes out the dirty pages of the file system that holds dir.
func syncDisk(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}

// requireDisk returns an error if dir is on an in-memory file system, where fsync does nothing.
func requireDisk(dir string) error {
	name, err := detectFileSystem(dir)
	if err == nil && name == memoryFileSystem {
		return fmt.Errorf("%s is in memory, not on a disk: choose another -dir", dir)
	}
	return err
}

const memoryFileSystem = "tmpfs"

func detectFileSystem(dir string) (string, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return "", fmt.Errorf("-dir %s: %w", dir, err)
	}
	switch uint32(stat.Type) {
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return memoryFileSystem, nil
	case unix.EXT4_SUPER_MAGIC:
		return "ext4", nil
	case unix.XFS_SUPER_MAGIC:
		return "XFS", nil
	case unix.BTRFS_SUPER_MAGIC:
		return "Btrfs", nil
	case unix.OVERLAYFS_SUPER_MAGIC:
		return "overlayfs", nil
	}
	return fmt.Sprintf("file system %#x", stat.Type), nil
}
