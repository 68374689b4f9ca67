package pushinput

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/later-queue/later"
	"github.com/later-queue/later/admin"
)

// Encoding a line is slower than storing it, so up to maxPrefetchedChunks chunks
// are encoded concurrently while the previous chunk is stored.
const (
	chunkBytes          = 128 << 10
	maxPrefetchedChunks = 4
)

// An inputLine is a line with its jobs, which are stored in one batch, or with its encoding error.
type inputLine struct {
	number int
	text   []byte // nil after encoding
	jobs   []admin.NewJob
	err    error
}

// forEachLine calls visit, in order, with each encoded non-blank line from f.FromLine on.
func (e *Encoder) forEachLine(ctx context.Context, f File, visit func(inputLine) error) error {
	var goroutines sync.WaitGroup
	defer goroutines.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	chunks := make(chan chan []inputLine, maxPrefetchedChunks)
	var readErr error
	goroutines.Go(func() {
		defer close(chunks)
		readErr = e.readChunks(ctx, f, func(lines []inputLine) {
			encoded := make(chan []inputLine, 1)
			select {
			case chunks <- encoded:
				goroutines.Go(func() { encoded <- e.encodeChunk(context.WithoutCancel(ctx), f, lines) })
			case <-ctx.Done():
			}
		})
	})
	for encoded := range chunks {
		for _, line := range <-encoded {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := visit(line); err != nil {
				return err
			}
		}
	}
	return errors.Join(readErr, ctx.Err())
}

// readChunks reads f, and passes its lines to emitChunk in chunks.
func (e *Encoder) readChunks(ctx context.Context, f File, emitChunk func([]inputLine)) error {
	lines := bufio.NewScanner(transform.NewReader(io.NewSectionReader(f.Content, 0, f.Content.Size()), unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, chunkBytes), e.MaxInputBytes())
	var chunk []inputLine
	number, size := 1, 0
	for ; ctx.Err() == nil && lines.Scan(); number++ {
		// Concatenated files have a byte order mark at the start of each part.
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte(byteOrderMark)))
		if number < f.FromLine || len(text) == 0 {
			continue
		}
		chunk, size = append(chunk, inputLine{number: number, text: bytes.Clone(text)}), size+len(text)
		if size >= chunkBytes || len(chunk) == maxBatchJobs {
			emitChunk(chunk)
			chunk, size = nil, 0
		}
	}
	emitChunk(chunk)
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%w: line %d is over %d bytes long, and the queue's limit for a job is %d", later.ErrTooLarge, number, e.MaxInputBytes(), e.maxJobSize)
	}
	return lines.Err()
}

func (e *Encoder) encodeChunk(ctx context.Context, f File, lines []inputLine) []inputLine {
	for i := range lines {
		line := &lines[i]
		var job Job
		if job, line.err = parseLine(line.text, f.Defaults, f.Bare); line.err == nil {
			line.jobs, line.err = e.Encode(ctx, job)
		}
		line.text = nil
	}
	return lines
}
