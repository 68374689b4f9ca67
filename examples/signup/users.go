package main

import (
	"context"
	"database/sql"
	"errors"
	"iter"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"
)

var errEmailTaken = errors.New("that address has signed up already")

type user struct {
	ID      int64     `json:"id"`
	Email   string    `json:"email"`
	Created time.Time `json:"created"`
}

// A userStore is the app's users table. SQLite allows one writer at a time, so
// reads use a separate pool and cannot block the write connection.
type userStore struct{ writer, readers *sql.DB }

func openUserStore(dir string) (*userStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	source := filepath.Join(dir, "users.db") + "?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	writer, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, err
	}
	writer.SetMaxOpenConns(1)
	if _, err := writer.Exec(`
		CREATE TABLE IF NOT EXISTS users (id INTEGER PRIMARY KEY, email TEXT NOT NULL UNIQUE COLLATE NOCASE, created INTEGER NOT NULL);
		CREATE INDEX IF NOT EXISTS users_by_created ON users (created)`); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	readers, err := sql.Open("sqlite", source)
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	return &userStore{writer, readers}, nil
}

func (s *userStore) close() error { return errors.Join(s.readers.Close(), s.writer.Close()) }

func (s *userStore) createUser(ctx context.Context, email string) (user, error) {
	u := user{Email: email, Created: time.Now()}
	err := s.writer.QueryRowContext(ctx, `INSERT INTO users (email, created) VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING id`,
		email, u.Created.UnixNano()).Scan(&u.ID)
	if errors.Is(err, sql.ErrNoRows) {
		err = errEmailTaken
	}
	return u, err
}

func (s *userStore) listCreatedSince(ctx context.Context, since time.Time) iter.Seq2[user, error] {
	return func(yield func(user, error) bool) {
		rows, err := s.readers.QueryContext(ctx, `SELECT id, email, created FROM users WHERE created >= ?`, since.UnixNano())
		if err != nil {
			yield(user{}, err)
			return
		}
		defer func() { _ = rows.Close() }()
		for rows.Next() {
			var u user
			var created int64
			err := rows.Scan(&u.ID, &u.Email, &created)
			u.Created = time.Unix(0, created)
			if !yield(u, err) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(user{}, err)
		}
	}
}
