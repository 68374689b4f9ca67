//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/later-queue/later/internal/testutil"
	"github.com/later-queue/later/internal/testutil/testserver"
)

// A disk is an ext4 file system in a sparse image on a dedicated tmpfs. Data that has not
// been synced is in the page cache, and not in the image.
type disk struct {
	tb      testing.TB
	dir     string // where it is mounted
	backing string // the tmpfs
	image   string
	mounted bool
}

func newDisk(tb testing.TB) *disk {
	testserver.RequireRoot(tb)
	d := &disk{tb: tb, dir: tb.TempDir(), backing: tb.TempDir()}
	d.image = filepath.Join(d.backing, "image")
	runCommand(tb, testserver.RequireProgram(tb, "mount"), "-t", "tmpfs", "-o", "size=200m", "tmpfs", d.backing)
	tb.Cleanup(func() { d.unmount(d.backing) })

	// Lazy initialization is off, so that the kernel does not write to the image in the
	// background.
	runCommand(tb, testserver.RequireProgram(tb, "mkfs.ext4"), "-q", "-b", "4096", "-m", "0", "-N", "128",
		"-E", "lazy_itable_init=0,lazy_journal_init=0", d.image, "64m")
	d.mount()
	tb.Cleanup(func() {
		if d.mounted {
			d.unmount(d.dir)
		}
	})
	return d
}

func (d *disk) mount() {
	runCommand(d.tb, "mount", "-t", "ext4", "-o", "loop,commit=300", d.image, d.dir)
	d.mounted = true
}

// unmount detaches dir without waiting for its open files to be closed.
func (d *disk) unmount(dir string) { assertNoError(d.tb, syscall.Unmount(dir, syscall.MNT_DETACH)) }

// cutPower drops all that was not synced. Nothing may be using the disk.
func (d *disk) cutPower() {
	snapshot := d.image + ".next"
	// The comparison shows that the kernel wrote nothing back during the copy.
	waitUntil(d.tb, "a consistent copy of the disk image", func() bool {
		runCommand(d.tb, "cp", "--sparse=always", d.image, snapshot)
		return testutil.NewCommand(d.tb, "cmp", "-s", d.image, snapshot).Run() == nil
	})
	d.unmount(d.dir)
	d.mounted = false
	assertNoError(d.tb, os.Rename(snapshot, d.image))
	d.mount()
}

// fillFileSystem allocates all free space of the disk except remainingBytes.
func (d *disk) fillFileSystem(remainingBytes int64) (free func()) {
	return fillDirectory(d.tb, d.dir, remainingBytes)
}

// makeSyncFail fills the tmpfs under the image: writes to unallocated blocks succeed, and
// the next sync fails.
func (d *disk) makeSyncFail() (repair func()) { return fillDirectory(d.tb, d.backing, 0) }

func fillDirectory(tb testing.TB, dir string, remainingBytes int64) (free func()) {
	filler, err := os.Create(filepath.Join(dir, "filler"))
	assertNoError(tb, err)
	defer func() { assertNoError(tb, filler.Close()) }()
	var size int64
	for step := int64(16 << 20); step >= 4096; {
		switch err := syscall.Fallocate(int(filler.Fd()), 0, size, step); {
		case errors.Is(err, syscall.ENOSPC):
			step /= 2
		case errors.Is(err, syscall.EINTR):
		default:
			assertNoError(tb, err)
			size += step
		}
	}
	if remainingBytes > 0 {
		assertNoError(tb, filler.Truncate(max(0, size-remainingBytes)))
	}
	return func() { assertNoError(tb, os.Remove(filler.Name())) }
}
