// Package relay stores HTTP requests as jobs and forwards them unchanged.
//
// [Push] stores a [Request] in a queue of bytes, and [Relay.Send] is that queue's
// handler. A job contains only what the caller sent. The receiver's URL, its
// credentials and added headers belong to the [Relay], so a correction to them
// also applies to pending jobs.
//
// Errors from this package name the receiver's host and status. They never contain
// a path, a query, a header value or any part of a response, because any of those
// can be a secret.
package relay
