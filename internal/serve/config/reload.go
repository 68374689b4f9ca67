package config

import "reflect"

// MergeReloadable returns c with those settings of next that a running server can apply.
// needRestart lists the keys of the other settings that differ.
func (c Config) MergeReloadable(next Config) (_ Config, needRestart []string) {
	requireRestartIf := func(key string, differs bool) bool {
		if differs {
			needRestart = append(needRestart, key)
		}
		return differs
	}
	requireRestartIf("store", next.Store != c.Store)
	requireRestartIf("no_sync", next.noSync != c.noSync)
	requireRestartIf("grace", !reflect.DeepEqual(next.grace, c.grace))
	requireRestartIf("listen", next.Listen != c.Listen)

	// A truncated file must not disable authentication.
	if !requireRestartIf("token (to do without one)", c.Tokens != nil && next.Tokens == nil) {
		c.Tokens = next.Tokens
	}
	if !requireRestartIf("tls (to turn it on or off)", (c.Certificate == nil) != (next.Certificate == nil)) {
		c.Certificate = next.Certificate
	}
	c.Queues = next.Queues
	return c, needRestart
}
