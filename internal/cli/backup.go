package cli

import (
	"context"

	"github.com/later-queue/later/internal/store/sqlite"
)

// RunBackup copies an embedded store to destination, a new directory.
func (s *Session) RunBackup(ctx context.Context, destination string) error {
	dir, err := s.endpoint.requireStoreDirectory("backup")
	if err != nil {
		return err
	}
	bytes, err := sqlite.Backup(ctx, dir, destination, func(bytes, totalBytes int64) {
		s.console.ShowProgress("Copied " + formatBytes(bytes) + " of about " + formatBytes(totalBytes))
	})
	if err != nil {
		return s.addOpenErrorHint(err)
	}
	result := struct {
		Dir   string `json:"dir"`
		Bytes int64  `json:"bytes"`
	}{destination, bytes}
	return printResult(s, result, func() {
		s.printf("Copied the store to %s (%s). To verify the copy:\n  %s\n", destination, formatBytes(bytes), Endpoint{}.formatCommand("check", "", "--store", destination))
	})
}
