package postgres

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/later-queue/later/internal/store"
)

// The SQLSTATE codes that the store handles.
const (
	readOnlyTransaction   = "25006"
	deadlockDetected      = "40P01"
	insufficientPrivilege = "42501"
	lockNotAvailable      = "55P03"
)

var errUnresponsive = errors.New("PostgreSQL did not answer in time")

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// wrapIfMaybeStored wraps the error of a sent write in ErrMaybeStored, unless the server rolled
// it back: severity ERROR, and not a connection exception (class 08).
func wrapIfMaybeStored(err error) error {
	e, answered := errors.AsType[*pgconn.PgError](err)
	if err == nil || answered && e.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(e.Code, "08") {
		return err
	}
	return fmt.Errorf("%w: %w", store.ErrMaybeStored, err)
}

var errUnescapedPassword = errors.New(`the URL is malformed: percent-encode "@", "/" and "?" in a password`)

// checkPassword refuses a URL in which part of the password may have been
// taken for the host, the database or a parameter, which errors would quote.
func checkPassword(url string, parsed *pgconn.Config) error {
	_, rest, _ := strings.Cut(url, "://")
	address, _, _ := strings.Cut(rest, "?")
	_, path, _ := strings.Cut(address, "/")
	names := slices.AppendSeq([]string{path, parsed.Host}, maps.Keys(parsed.RuntimeParams))
	if strings.Contains(strings.Join(names, ""), "@") {
		return errUnescapedPassword
	}
	return nil
}

var badParameter = regexp.MustCompile(`sslmode|connect_timeout|target_session_attrs|pool_[a-z_]+|default_query_exec_mode|CA file|sslkey|invalid port`)

// describeBadURL omits pgx's message, which quotes the URL and redacts the password only if it can parse it.
func describeBadURL(err error) error {
	text := err.Error()
	if parameter := badParameter.FindString(text[strings.LastIndex(text, "`")+1:]); parameter != "" {
		return fmt.Errorf("the URL is malformed (%s): check that, and percent-encode special characters in a password", parameter)
	}
	return errors.New("the URL is malformed: it should be like postgres://user:password@host:5432/database, with special characters percent-encoded")
}
