package httputil

import (
	"errors"
	"net/http"

	"github.com/later-queue/later/internal/store"
)

// An ErrorKind maps a sentinel error to its problem code and HTTP status.
type ErrorKind struct {
	Err    error
	Code   string
	Status int
}

// ErrorKinds is a table of error kinds, in order of precedence.
type ErrorKinds []ErrorKind

// Rejections are the errors with which a box rejects a request. Their text is
// safe to send to the client.
var Rejections = ErrorKinds{
	{store.ErrInvalid, "invalid", http.StatusBadRequest},
	{store.ErrTooLarge, "too_large", http.StatusRequestEntityTooLarge},
	{store.ErrConflict, "conflict", http.StatusUnprocessableEntity},
	{store.ErrFull, "full", http.StatusServiceUnavailable},
	{store.ErrClosed, "closed", http.StatusServiceUnavailable},
}

// MaybeStored is the kind of an unconfirmed commit. One error can match both it
// and one of the [Rejections], so each endpoint chooses which takes precedence.
var MaybeStored = ErrorKind{store.ErrMaybeStored, "maybe_stored", http.StatusServiceUnavailable}

// FindByError returns the first kind that err matches with [errors.Is].
func (kinds ErrorKinds) FindByError(err error) (_ ErrorKind, found bool) {
	for _, kind := range kinds {
		if errors.Is(err, kind.Err) {
			return kind, true
		}
	}
	return ErrorKind{}, false
}

// FindByCode returns the kind with the problem code.
func (kinds ErrorKinds) FindByCode(code string) (_ ErrorKind, found bool) {
	for _, kind := range kinds {
		if kind.Code == code {
			return kind, true
		}
	}
	return ErrorKind{}, false
}
