package storeurl

import (
	"net/url"
	"slices"
	"strings"
)

// String omits the user, password and query of a URL.
func (l Location) String() string {
	if dir, ok := l.Dir(); ok {
		return dir
	}
	address, query, _ := strings.Cut(l.address, "?")
	if strings.Contains(query, "@") { // either side of the "?" may be part of a password
		return l.scheme + "://"
	}
	return l.scheme + "://" + address[strings.LastIndex(address, "@")+1:]
}

// publicParameters are the query parameters that are known to contain no secret.
var publicParameters = []string{
	"later_schema", "later_shards", "host", "port", "dbname", "user", "passfile", "service", "servicefile",
	"sslmode", "sslrootcert", "sslcert", "sslkey", "connect_timeout", "target_session_attrs", "default_query_exec_mode",
	"tls", "tls_ca", "tls_cert", "tls_key", "sasl", "partitions", "replicas", "max_message_bytes", "dir",
}

// Redact returns the location without its password and without query parameters
// that may be secret, and reports whether nothing was removed. Unlike
// [Location.String], it keeps the user and the parameters that select the store.
func (l Location) Redact() (text string, isComplete bool) {
	if dir, ok := l.Dir(); ok {
		return dir, true
	}
	address, query, _ := strings.Cut(l.address, "?")
	if strings.Contains(query, "@") {
		return l.String(), false
	}
	if at := strings.LastIndex(address, "@"); at >= 0 {
		user, _, _ := strings.Cut(address[:at], ":")
		address = user + address[at:]
	}
	parameters := slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		return !slices.Contains(publicParameters, name)
	})
	if len(parameters) > 0 {
		address += "?" + strings.Join(parameters, "&")
	}
	return l.scheme + "://" + address, address == l.address
}
