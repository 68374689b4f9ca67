//go:build linux

package main

import (
	"syscall"
	"time"

	"github.com/later-queue/later/test/history"
)

// A fault injects a failure into a harness under load, and repairs it before inject
// returns.
type fault struct {
	name   string
	inject func(*harness)
}

var (
	killFault            = fault{"kills", withOccasionalOutage((*harness).killProcess)}
	freezeFault          = fault{"freezes", (*harness).suspendProcess}
	outageFault          = fault{"outages", func(h *harness) { h.injectOutage(h.randomDuration(time.Second)) }}
	droppedResponseFault = fault{"hang-ups", (*harness).dropReceiverResponses}
	serverRestartFault   = fault{"server restarts", (*harness).restartServer}
	networkFault         = fault{"cuts", (*harness).interruptNetwork}
	powerCutFault        = fault{"power cuts", withOccasionalOutage((*harness).cutPower)}
	fullDiskFault        = fault{"full disks", (*harness).fillDisk}
	failedSyncFault      = fault{"failed syncs", (*harness).failSync}
)

// prefetchWindowSize is the maximum number of jobs that an owner has in memory, and so can
// have run without storing their completions. It has at most one job of each key.
const prefetchWindowSize = 1280

var interruption = history.Fault{MaxRepeats: prefetchWindowSize}

// withOccasionalOutage injects one fault in four during a receiver outage, while jobs are
// being parked.
func withOccasionalOutage(inject func(*harness)) func(*harness) {
	return func(h *harness) {
		if h.random.IntN(4) == 0 {
			h.receiver.isDown.Store(true)
			defer h.receiver.isDown.Store(false)
			sleep(h.tb, h.randomDuration(300*time.Millisecond))
		}
		inject(h)
	}
}

func (h *harness) killProcess() {
	defer h.history.RecordFault(interruption)()
	n := h.pickNode()
	n.kill()
	if h.random.IntN(5) == 0 { // kill it again while it opens the store
		n.launchProcess()
		sleep(h.tb, h.randomDuration(100*time.Millisecond))
		n.kill()
	}
	n.start()
}

// suspendProcess stops a process with SIGSTOP, for long enough that another takes over if
// the store has leases.
func (h *harness) suspendProcess() {
	if h.takeoverTime > 0 {
		defer h.history.RecordFault(history.Fault{MaxRepeats: prefetchWindowSize, AllowsStragglers: true})()
	}
	n := h.pickNode()
	n.sendSignal(syscall.SIGSTOP)
	sleep(h.tb, h.takeoverTime+h.randomDuration(time.Second))
	n.sendSignal(syscall.SIGCONT)
	h.waitForProgress()
}

func (h *harness) injectOutage(d time.Duration) {
	h.receiver.isDown.Store(true)
	sleep(h.tb, d)
	h.receiver.isDown.Store(false)
}

// dropReceiverResponses drops the receiver's responses to jobs that have succeeded.
func (h *harness) dropReceiverResponses() {
	defer h.history.RecordFault(interruption)()
	targetCount := h.receiver.droppedResponseCount.Load() + 1 + h.random.Int64N(5)
	h.receiver.dropsResponses.Store(true)
	h.waitUntil("the receiver to drop responses", func() bool { return h.receiver.droppedResponseCount.Load() >= targetCount })
	h.receiver.dropsResponses.Store(false)
}

func (h *harness) restartServer() {
	defer h.history.RecordFault(interruption)()
	h.restartStoreServer(h.randomDuration(time.Second))
	h.waitForProgress()
}

// interruptNetwork drops the store server's responses, so that commits have an unknown
// outcome, and then closes the connections. One interruption in five outlasts a lease.
func (h *harness) interruptNetwork() {
	defer h.history.RecordFault(interruption)()
	d := h.randomDuration(500 * time.Millisecond)
	if h.random.IntN(5) == 0 {
		d += h.takeoverTime
	}
	for _, p := range h.proxies {
		p.dropResponses()
	}
	sleep(h.tb, d)
	for _, p := range h.proxies {
		p.closeConnections()
	}
	h.waitForProgress()
}

func (h *harness) cutPower() {
	defer h.history.RecordFault(interruption)()
	h.nodes[0].kill()
	h.disk.cutPower()
	h.nodes[0].start()
}

// fillDisk fills the disk during an outage. The queue must refuse pushes, drain and accept
// pushes again, without a restart and before the filler file is removed.
func (h *harness) fillDisk() {
	h.receiver.isDown.Store(true)
	free := h.disk.fillFileSystem(h.random.Int64N(4 << 20))
	h.pushUntilRefused()
	h.receiver.isDown.Store(false)
	h.waitForProgress()
	free()
}

// failSync makes one sync fail, and repairs the disk immediately. The data of that sync is
// lost, but stays readable from the page cache, even after a restart. Only the power cut
// reveals the loss.
func (h *harness) failSync() {
	defer h.history.RecordFault(interruption)()
	h.cutPower() // makes the image sparse wherever it has zeros
	h.receiver.isDown.Store(true)
	repair := h.disk.makeSyncFail()
	h.pushUntilRefused()
	repair()
	h.receiver.isDown.Store(false)

	accepted := h.load.acceptedCount.Load()
	h.waitForRefused(50)
	if h.load.acceptedCount.Load() > accepted+producerCount { // each producer may have had a response in flight
		h.tb.Fatal("pushes were accepted after a failed sync")
	}
	h.nodes[0].kill()
	h.nodes[0].start()
	h.waitForProgress()
	h.cutPower()
}

func (h *harness) pushUntilRefused() {
	h.load.usesLargeJobs.Store(true)
	h.waitForRefused(10)
	h.load.usesLargeJobs.Store(false)
}
