// Package webhook sends events to customers' endpoints, signed as Standard
// Webhooks 1.0.0 specifies.
//
// A job contains an event's body and the name of its endpoint. The URL and the
// secrets are looked up for each attempt, so they are never stored, and a
// correction to them also applies to pending jobs. Each endpoint is its own
// [later.Target], so an outage of one does not block the others.
//
// Customers choose the URLs, so to prevent server-side request forgery (SSRF) the
// sender connects only to public addresses and those in [Config.Allow]. Errors
// name an endpoint's host and status, and never its path, query, headers, secrets
// or response text.
package webhook
