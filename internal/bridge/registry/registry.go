// Package registry carries unexported functions from package later to package
// bridge. It cannot name their types, because package later imports it.
package registry

import "github.com/later-queue/later/internal/store"

// Functions are the unexported functions of package later that its sibling packages need.
type Functions[Box, BoxOption, PushOption any] struct {
	NewBox          func(store.Store, ...BoxOption) *Box
	GetStores       func(*Box) []store.Store
	NewPushOption   func(func(*store.Push) error) PushOption
	ApplyPushOption func(PushOption, *store.Push) error
}

var registered any

// Register is called once, during the initialization of package later.
func Register[Box, BoxOption, PushOption any](functions Functions[Box, BoxOption, PushOption]) {
	registered = functions
}

// Lookup returns the value that was passed to [Register].
func Lookup[Box, BoxOption, PushOption any]() Functions[Box, BoxOption, PushOption] {
	return registered.(Functions[Box, BoxOption, PushOption])
}
