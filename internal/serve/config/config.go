// Package config loads and validates the flags and the configuration file of "later serve", so
// that errors are found before the store is opened. Its errors never quote a URL, a token or a
// header value.
package config

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/storeurl"
)

// The settings that apply when neither a flag nor the file gives one.
const (
	DefaultStore  = "later-data"
	DefaultListen = "127.0.0.1:7070"
)

// Flags are the values from the command line and the environment. An empty value means unset.
type Flags struct {
	Config string
	Store  string
	Listen string
	Token  string
	// To holds NAME=URL pairs. One string may hold several, separated by white space.
	To []string
}

// Config is the validated configuration of "later serve".
type Config struct {
	Store  storeurl.Location
	Listen string
	// Tokens holds token and then old_token, if set. It is nil if there is no token.
	Tokens      []string
	Certificate *tls.Certificate // nil for plain HTTP
	Queues      []Queue

	noSync bool
	grace  *duration
}

// BoxOptions returns the options with which to open the store.
func (c Config) BoxOptions() []later.BoxOption {
	var opts []later.BoxOption
	if c.noSync {
		opts = append(opts, later.NoSync())
	}
	if c.grace != nil {
		opts = append(opts, later.Grace(c.grace.Duration))
	}
	return opts
}

// Load reads the file flags.Config, if set, and overrides its settings with the other flags.
func Load(ctx context.Context, flags Flags) (Config, error) {
	var settings fileSettings
	if flags.Config != "" {
		var err error
		if settings, err = readFile(flags.Config); err != nil {
			return Config{}, err
		}
	}
	urls, err := parseToFlags(flags.To)
	if err != nil {
		return Config{}, err
	}
	queues := map[string]queueSettings{}
	maps.Copy(queues, settings.Queues)
	for name, url := range urls {
		queue := queues[name]
		queue.URL = expandedURL{url}
		queues[name] = queue
	}

	store, err := storeurl.Parse(cmp.Or(flags.Store, settings.Store.value, DefaultStore))
	if err != nil {
		return Config{}, err
	}
	config := Config{
		Store:  store,
		Listen: cmp.Or(flags.Listen, settings.Listen.value, DefaultListen),
		noSync: settings.NoSync,
		grace:  settings.Grace,
	}
	if err := cmp.Or(validateListenAddress(config.Listen), validateBoxOptions(config.BoxOptions())); err != nil {
		return Config{}, err
	}
	if config.Tokens, err = collectTokens(cmp.Or(flags.Token, settings.Token.value), settings.OldToken.value); err != nil {
		return Config{}, err
	}
	if config.Certificate, err = settings.TLS.loadCertificate(); err != nil {
		return Config{}, err
	}
	if len(queues) == 0 {
		return Config{}, errors.New("there is no queue to serve: add --to NAME=URL, or a [queues.NAME] table to the file named by --config")
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		queue, err := newQueue(ctx, name, queues[name])
		if err != nil {
			return Config{}, err
		}
		config.Queues = append(config.Queues, queue)
	}
	return config, nil
}

// validateListenAddress rejects a URL, which may contain a password that package net's errors would quote.
func validateListenAddress(address string) error {
	if strings.ContainsAny(address, "/@") {
		return errors.New("the address to listen on must be HOST:PORT, such as " + DefaultListen + ", and not a URL")
	}
	return nil
}

// validateBoxOptions applies the library's validation to opts. The library reports an invalid box
// option as an error of each queue, so the queue's name is removed from the message.
func validateBoxOptions(opts []later.BoxOption) error {
	if err := validateInScratchBox("any", opts); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), `queue "any": box: `))
	}
	return nil
}

// collectTokens returns the value of [Config.Tokens]. It rejects a token that is not a valid
// header value, such as one with a trailing line break.
func collectTokens(token, oldToken string) ([]string, error) {
	switch {
	case strings.ContainsFunc(token+oldToken, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the token must be printable ASCII, without spaces or line breaks")
	case token == "" && oldToken != "":
		return nil, errors.New("there is an old_token but no token")
	case token == "":
		return nil, nil
	case oldToken == "":
		return []string{token}, nil
	}
	return []string{token, oldToken}, nil
}
