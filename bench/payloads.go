package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"unicode/utf8"
)

// jobNumberSize is the length of the job number, in hex, that starts each payload.
const jobNumberSize = 8

// payloads are the job bodies, used round-robin. They are text, which every peer can store unchanged.
type payloads [][]byte

// loadPayloads reads the lines of file or, with no file, makes payloads of size bytes.
func loadPayloads(file string, size int) (payloads, error) {
	if file == "" {
		return payloads{generateRandomText(size - jobNumberSize)}, nil
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var bodies payloads
	for i, line := range bytes.Split(data, []byte("\n")) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if !json.Valid(line) || !utf8.Valid(line) {
			return nil, fmt.Errorf("%s: line %d is not JSON", file, i+1)
		}
		bodies = append(bodies, line)
	}
	if len(bodies) == 0 {
		return nil, fmt.Errorf("%s has no lines", file)
	}
	return bodies, nil
}

func generateRandomText(size int) []byte {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	random := rand.New(rand.NewPCG(1, 1))
	text := make([]byte, size)
	for i := range text {
		text[i] = letters[random.IntN(len(letters))]
	}
	return text
}

// buildPayload returns the payload of a job.
func (p payloads) buildPayload(job int) []byte {
	var number [jobNumberSize / 2]byte
	binary.BigEndian.PutUint32(number[:], uint32(job))
	body := p[job%len(p)]
	return append(hex.AppendEncode(make([]byte, 0, jobNumberSize+len(body)), number[:]), body...)
}

// parseJobNumber returns the job number in payload, and whether payload is intact.
func (p payloads) parseJobNumber(payload []byte) (job int, intact bool) {
	var number [jobNumberSize / 2]byte
	if len(payload) < jobNumberSize {
		return 0, false
	}
	if _, err := hex.Decode(number[:], payload[:jobNumberSize]); err != nil {
		return 0, false
	}
	job = int(binary.BigEndian.Uint32(number[:]))
	return job, bytes.Equal(payload[jobNumberSize:], p[job%len(p)])
}

func (p payloads) meanSize() int {
	total := 0
	for _, body := range p {
		total += jobNumberSize + len(body)
	}
	return total / len(p)
}

// forEachBatch calls push for consecutive ranges [from, to) that cover jobs. Each range is small
// enough not to affect the heap measurements.
func (p payloads) forEachBatch(jobs int, push func(from, to int) error) error {
	size := min(max(1<<20/p.meanSize(), 1), 1000)
	for from := 0; from < jobs; from += size {
		if err := push(from, min(from+size, jobs)); err != nil {
			return err
		}
	}
	return nil
}
