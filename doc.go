// Package later is a durable job queue that moves side effects off a program's
// request path. A push returns once the job is on disk. The job runs
// immediately, and is retried, in order, until it succeeds.
//
//	box, err := later.Open("later-data")
//	if err != nil {
//		log.Fatal(err)
//	}
//	defer box.Close()
//
//	welcome := later.Handle(box, "welcome", sendWelcome)
//	id, err := welcome.Push(ctx, user, later.Key(user.ID))
//
// # Guarantees
//
//  1. Durability. A job whose push succeeded survives a crash and a power
//     failure. Only [InMemory], [Actions] and [NoSync] guarantee less.
//  2. At-least-once delivery. A crash repeats only the jobs that were in flight,
//     with the same [ID].
//  3. Ordering for each [Key]. A job starts only once the completion of the
//     previous one is stored: a receiver may see 1,2,2,3 but never 1,2,3,2.
//  4. Unlimited retries. Only [Permanent], [Refused], [MaxAttempts], [TTL] or an
//     operator's skip stops them, and those always hold. Such jobs are kept: see
//     [Queue.Dead].
//  5. Immediate dispatch. In a healthy queue, there is no polling delay between
//     a push and its handler.
//  6. A push never waits for the receiver or for free capacity: see [ErrFull].
//  7. Fault isolation. Failing jobs, a blocked key, an unavailable or busy
//     [Target] or a hung handler do not stall the others, and
//     memory does not grow with the backlog.
//  8. A declared outage consumes probes, not attempts: see [Unavailable]. Any
//     other run of failures is limited to 10 retries a second for each target,
//     until its jobs succeed again.
//  9. Every job has a receipt: see [Queue.Find].
//
// # Payloads
//
// A []byte is stored as it is, and any other type as JSON. A value that does
// not survive a JSON round trip, such as a string with invalid UTF-8, fails the
// push. A stored payload that no longer decodes is kept, logged and retried,
// without a call of the handler.
package later
