package cli

import (
	"cmp"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/later-queue/later/internal/cli/terminal"
	"github.com/later-queue/later/internal/serve/config"
	"github.com/later-queue/later/internal/storeurl"
)

// EndpointFlags holds the flags that select an [Endpoint]. An empty string means that the flag is absent.
type EndpointFlags struct{ Store, URL, Token, Config string }

// An Endpoint is what a command connects to: a store, or a server if url is set.
type Endpoint struct {
	store      storeurl.Location
	url, token string

	flags             []string // select this endpoint in a suggested command; they contain no secret
	omittedSecretHint string   // tells the user which secret flags omits, if any
}

// ResolveEndpoint returns the endpoint that flags select, or else the LATER_ environment
// variables. It resolves a store with the same precedence as "later serve".
func ResolveEndpoint(flags EndpointFlags) (Endpoint, error) {
	storeText := cmp.Or(flags.Store, os.Getenv("LATER_STORE"))
	switch urlVariable := os.Getenv("LATER_URL"); {
	case flags.URL != "" && flags.Store+flags.Config != "":
		return Endpoint{}, NewUsageError("give --url, or --store or --config, but not both")
	case flags.URL != "":
		return resolveServerEndpoint(flags.URL, flags)
	case urlVariable == "" || flags.Store+flags.Config != "":
		return resolveStoreEndpoint(storeText, flags)
	case storeText+os.Getenv("LATER_CONFIG") != "":
		return Endpoint{}, NewUsageError("LATER_URL is set, and so is LATER_STORE or LATER_CONFIG: choose with --url, --store or --config")
	default:
		return resolveServerEndpoint(urlVariable, flags)
	}
}

func resolveServerEndpoint(address string, flags EndpointFlags) (Endpoint, error) {
	e := Endpoint{url: address, token: cmp.Or(flags.Token, os.Getenv("LATER_TOKEN"))}
	parsed, err := url.Parse(strings.TrimSpace(address))
	if err != nil || parsed.Host == "" {
		return e, NewUsageError("the URL must be that of the dashboard, such as http://localhost:7070")
	}
	e.flags = []string{"--url", (&url.URL{Scheme: parsed.Scheme, Host: parsed.Host, Path: parsed.Path, RawPath: parsed.RawPath}).String()}
	switch {
	case parsed.User != nil && flags.URL == "": // LATER_URL has the complete URL
		e.flags = nil
	case parsed.User != nil:
		e.omittedSecretHint = "The URL's user and password are left out above: add them again."
	case e.token != os.Getenv("LATER_TOKEN"):
		e.omittedSecretHint = "The token is left out above: add --token, or set LATER_TOKEN."
	}
	return e, nil
}

func resolveStoreEndpoint(text string, flags EndpointFlags) (e Endpoint, err error) {
	file := cmp.Or(flags.Config, os.Getenv("LATER_CONFIG"))
	if text == "" && file != "" {
		e.flags = []string{"--config", file}
		e.store, err = config.LoadStoreLocation(file)
		return e, err
	}
	if e.store, err = storeurl.Parse(cmp.Or(text, config.DefaultStore)); err != nil {
		if strings.HasPrefix(text, "http") {
			return e, NewUsageError("a server is reached with --url, and not with --store")
		}
		return e, NewUsageError("%w", err)
	}
	switch public, isComplete := e.store.Redact(); {
	case text == "", !isComplete && flags.Store == "": // the default or LATER_STORE selects the store without flags
	case isComplete:
		e.flags = []string{"--store", public}
	default:
		e.flags = []string{"--store", public}
		e.omittedSecretHint = "The store's password is left out above: set PGPASSWORD, or put the whole URL in LATER_STORE and drop --store."
	}
	return e, nil
}

// requireStoreDirectory returns the directory of an embedded store. For any other endpoint, the error names the command verb.
func (e Endpoint) requireStoreDirectory(verb string) (string, error) {
	dir, embedded := e.store.Dir()
	switch {
	case e.url != "":
		return "", newStoreRequiredError(verb)
	case !embedded:
		return "", exitError{exitRefused, verb + " copies a store that is a directory. For this one use " + e.store.BackupTool()}
	}
	return dir, nil
}

func newStoreRequiredError(verb string) error {
	return NewUsageError("%s reads the store itself: give --store or --config, and not --url", verb)
}

// formatCommand returns "later VERB ARG FLAGS" for this endpoint, quoted for a shell.
func (e Endpoint) formatCommand(verb, arg string, flags ...string) string {
	words := slices.Concat(flags, e.flags)
	if strings.HasPrefix(arg, "-") {
		words = append(words, "--", arg)
	} else if arg != "" {
		words = slices.Insert(words, 0, arg)
	}
	command := "later " + verb
	for _, word := range words {
		command += " " + terminal.QuoteForShell(word)
	}
	return command
}
