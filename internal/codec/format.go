package codec

// The names of the payload formats. They are stored in each queue's profile
// and appear in the HTTP API, so their values must not change.
const (
	FormatJSON   = "json"
	FormatBytes  = "bytes"
	FormatAction = "action" // a function, which has no payload
	FormatHTTP   = "http"   // a request of package relay
	FormatMail   = "mail"   // an envelope of package mail
)

// The prefixes that identify a stored payload's format and version.
const (
	HTTPPrefix = "http1 "  // followed by the request line
	MailPrefix = "mail1\n" // followed by the sender's address
)
