package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/later-queue/later/internal/storeurl"
)

// fileSettings is the schema of later.toml. Optional values are pointers, so that an explicit zero
// is validated instead of being treated as unset.
type fileSettings struct {
	Store    expandedURL              `toml:"store"`
	NoSync   bool                     `toml:"no_sync"`
	Grace    *duration                `toml:"grace"`
	Listen   expandedString           `toml:"listen"`
	Token    expandedString           `toml:"token"`
	OldToken expandedString           `toml:"old_token"`
	TLS      *tlsSettings             `toml:"tls"`
	Queues   map[string]queueSettings `toml:"queues"`
}

type tlsSettings struct {
	CertFile expandedString `toml:"cert_file"`
	KeyFile  expandedString `toml:"key_file"`
}

type queueSettings struct {
	senderSettings
	optionSettings
}

// senderSettings configure the destination and the transport of a queue's jobs.
type senderSettings struct {
	URL    expandedURL     `toml:"url"`
	CAFile *expandedString `toml:"ca_file"`

	GiveUpOn []int                     `toml:"give_up_on"`
	OutageOn []int                     `toml:"outage_on"`
	Headers  map[string]expandedString `toml:"headers"`
	Secrets  []expandedString          `toml:"secrets"`

	OAuthTokenFile *expandedString `toml:"oauth_token_file"`
	PhaseTimeout   *duration       `toml:"phase_timeout"`
	AcceptTimeout  *duration       `toml:"accept_timeout"`
}

// optionSettings are the settings that become [later.QueueOption] values.
type optionSettings struct {
	Ordered      *bool      `toml:"ordered"`
	Workers      *int       `toml:"workers"`
	Timeout      *duration  `toml:"timeout"`
	Backoff      *backoff   `toml:"backoff"`
	RetryEvery   *duration  `toml:"retry_every"`
	MaxAttempts  *int       `toml:"max_attempts"`
	RateLimit    *rateLimit `toml:"rate_limit"`
	KeepReceipts *duration  `toml:"keep_receipts"`

	Capacity      *int      `toml:"capacity"`
	CapacityBytes *byteSize `toml:"capacity_bytes"`
	MaxSize       *byteSize `toml:"max_size"`
}

type backoff struct {
	First *duration `toml:"first"`
	Limit *duration `toml:"limit"`
}

const maxFileSize = 4 << 20

func readFile(path string) (fileSettings, error) {
	content, err := readTextFile(path, maxFileSize)
	if err != nil {
		return fileSettings{}, fmt.Errorf("cannot read the config: %w", err)
	}
	var settings fileSettings
	if err := toml.NewDecoder(bytes.NewReader(content)).DisallowUnknownFields().Decode(&settings); err != nil {
		return fileSettings{}, describeDecodeError(path, content, err)
	}
	return settings, nil
}

// LoadStoreLocation returns the store setting of the file at path. It does not decode the other
// settings, which may refer to variables that are unset in an operator's shell.
func LoadStoreLocation(path string) (storeurl.Location, error) {
	content, err := readTextFile(path, maxFileSize)
	if err != nil {
		return storeurl.Location{}, fmt.Errorf("cannot read the config: %w", err)
	}
	var settings struct {
		Store expandedURL `toml:"store"`
	}
	if err := toml.Unmarshal(content, &settings); err != nil {
		return storeurl.Location{}, describeDecodeError(path, content, err)
	}
	return storeurl.Parse(cmp.Or(settings.Store.value, DefaultStore))
}

// describeDecodeError adds the path, line and key to err. It omits the decoder's excerpt of the
// file, because adjacent lines may contain secrets.
func describeDecodeError(path string, content []byte, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		var errs []error
		for _, key := range unknown.Errors {
			line, _ := key.Position()
			errs = append(errs, fmt.Errorf("%s, line %d: unknown key %s", path, line, strings.Join(key.Key(), ".")))
		}
		return errors.Join(errs...)
	}
	if invalid, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := invalid.Position()
		message := rewriteDecoderMessage(strings.TrimPrefix(invalid.Error(), "toml: "), bytes.Split(content, []byte("\n"))[line-1], column)
		if key := invalid.Key(); len(key) > 0 {
			message = strings.Join(key, ".") + ": " + message
		}
		return fmt.Errorf("%s, line %d: %s", path, line, message)
	}
	return fmt.Errorf("%s: %w", path, err)
}

var (
	// The pattern depends on the names of the types backoff and tlsSettings.
	typeMismatchPattern = regexp.MustCompile(`^cannot decode TOML (.+) into (?:.* of type )?\*?(int|bool|\[\]|map|config\.backoff|config\.tlsSettings)`)
	expectedSyntax      = map[string]string{"int": "a whole number without quotes", "bool": "true or false without quotes", "[]": "a list in [ ]"}
)

// rewriteDecoderMessage replaces the decoder's messages that name a Go type, or that quote one
// byte of a multi-byte character.
func rewriteDecoderMessage(message string, line []byte, column int) string {
	if match := typeMismatchPattern.FindStringSubmatch(message); match != nil {
		return fmt.Sprintf("expected %s, and found a TOML %s", cmp.Or(expectedSyntax[match[2]], "a table in { }"), match[1])
	}
	r, _ := utf8.DecodeRune(line[min(column-1, len(line)):])
	if strings.Contains(message, "character") && r > unicode.MaxASCII && (unicode.IsSpace(r) || unicode.Is(unicode.Quotation_Mark, r)) {
		return fmt.Sprintf("column %d holds %#U: type a plain space or quotation mark", column, r)
	}
	return message
}

// wrapParserError converts err to a ParserError, the only error type to which the decoder adds a
// line number for values that are not strings.
func wrapParserError(raw []byte, err error) error {
	if err == nil {
		return nil
	}
	return unstable.NewParserError(raw, "%v", err)
}

func newSyntaxError(raw []byte, syntax string) error {
	return wrapParserError(raw, errors.New("expected "+syntax))
}
