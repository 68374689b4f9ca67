// Package metrics has two Prometheus collectors for a box. [Events] counts the
// events in this process, and [Backlog] reads the state of every queue from the
// store, whichever process handles it.
//
// The only label with unbounded cardinality is the queue name: no label holds a
// key, a target, a URL or an error message. The file alerts.yml has sample alert
// rules.
package metrics
