// Package mail sends mail through a queue, so that a signup succeeds while the
// provider is down.
//
// [Queue.Push] validates a [Message], encodes it once, and atomically stores one
// job for each recipient. Every copy and every attempt has the same Message-ID.
// Each recipient has an independent outcome, so neither a retry nor a replay sends
// to those who already have the message.
//
// A [Transport] sends the jobs: [SMTP], or Amazon SES from package ses. A job
// contains neither the provider's address nor credentials, so a correction to them
// also applies to pending jobs.
package mail
