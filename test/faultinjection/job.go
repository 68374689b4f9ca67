//go:build linux

package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
)

const queueName = "torture"

// A job's body is derived from its name, so that the receiver can verify it.
type job struct{ number, size int }

func (j job) name() string { return fmt.Sprintf("%d-%d", j.number, j.size) }

func parseJob(name string) (j job, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%d", &j.number, &j.size)
	return j, err == nil
}

func (j job) generateBody() []byte {
	body := make([]byte, j.size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(j.name()))).Read(body) // never fails
	return body
}

// isRejected reports whether the receiver rejects the job permanently, so that the store
// has dead jobs too.
func (j job) isRejected() bool { return j.number%500 == 499 }
