package redact

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
)

// SanitizeNetworkError returns the cause of err if its type is known to contain no
// data from the peer, and otherwise a generic error that names protocol. Clients
// quote a malformed response, which may be an echo of the request and its secrets.
func SanitizeNetworkError(err error, protocol string) error {
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return cause
	}
	if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
		return cause
	}
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the connection was closed")
	}
	return errors.New("the connection was closed, or what came back was not " + protocol)
}
