package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/cli/terminal"
)

func (s *Session) readPayload(ctx context.Context, path string, limit int) ([]byte, error) {
	source, err := s.openInput(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = source.Close() }()
	var payload bytes.Buffer
	if err := copyWithContext(ctx, &payload, io.LimitReader(source, int64(limit)+1)); err != nil {
		return nil, err
	}
	if payload.Len() > limit {
		return nil, fmt.Errorf("%w: the file has more than %d bytes", later.ErrTooLarge, limit)
	}
	return payload.Bytes(), nil
}

func (s *Session) openInput(path string) (*os.File, error) {
	if path == "" && terminal.IsTerminal(s.stdin) {
		return nil, NewUsageError("say what to push: --data TEXT for one job, or a file of JSON Lines")
	}
	if path == "" || path == "-" {
		return s.stdin, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, NewUsageError("%q is a directory: name a file in it", path)
	}
	file, err := os.Open(path)
	switch {
	case err != nil && strings.ContainsAny(path, `{["`): // probably a payload, which may contain secrets: do not quote it
		return nil, NewUsageError("that is no file's name: put --data before one job's payload")
	case err != nil:
		return nil, NewUsageError("%w", err)
	}
	return file, nil
}

// openSeekableInput returns input that can be read twice; it spools a pipe to a temporary file.
// Data that is appended to a regular file later is excluded, because it would not be validated.
func (s *Session) openSeekableInput(ctx context.Context, path string) (_ *io.SectionReader, release func(), err error) {
	source, err := s.openInput(path)
	if err != nil {
		return nil, nil, err
	}
	if info, err := source.Stat(); err == nil && info.Mode().IsRegular() {
		start, err := source.Seek(0, io.SeekCurrent)
		return io.NewSectionReader(source, start, info.Size()-start), func() { _ = source.Close() }, err
	}
	defer func() { _ = source.Close() }()
	spool, err := os.CreateTemp("", "later-push-")
	if err != nil {
		return nil, nil, err
	}
	_ = os.Remove(spool.Name()) // on Unix, unlinking now leaves no payload on disk even after SIGKILL
	release = func() { _, _ = spool.Close(), os.Remove(spool.Name()) }
	if err := copyWithContext(ctx, spool, source); err != nil {
		release()
		return nil, nil, err
	}
	length, err := spool.Seek(0, io.SeekCurrent)
	return io.NewSectionReader(spool, 0, length), release, err
}

// copyWithContext returns when ctx is canceled, even while a read from source blocks.
func copyWithContext(ctx context.Context, destination io.Writer, source io.Reader) error {
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(destination, source)
		copied <- err
	}()
	select {
	case err := <-copied:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
