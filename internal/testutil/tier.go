package testutil

import (
	"os"
	"testing"
)

// FullTierVariable is the environment variable with which "make test" selects the full tier.
const FullTierVariable = "LATER_TEST_FULL"

// IsFullTier reports whether the tests that are slow or need a server run too.
func IsFullTier() bool { return os.Getenv(FullTierVariable) != "" }

// RequireFullTier skips a test that is slow or needs a server, except in the full tier.
func RequireFullTier(tb testing.TB) {
	tb.Helper()
	if !IsFullTier() {
		tb.Skip(`this test is in the full tier: run "make test", or set ` + FullTierVariable + "=1")
	}
}

// SelectByTier returns quick in the quick tier and full in the full tier, for example as a seed count.
func SelectByTier[T any](quick, full T) T {
	if IsFullTier() {
		return full
	}
	return quick
}
