// Package bridge connects the public types of package later to the internal
// store contract, without exposing that contract to users.
package bridge

import (
	"github.com/later-queue/later"
	"github.com/later-queue/later/internal/bridge/registry"
	"github.com/later-queue/later/internal/store"
)

var functions = registry.Lookup[later.Box, later.BoxOption, later.PushOption]()

// NewBox returns a box on s, and closes s with the box. If an option is
// invalid, every queue of the box returns that error.
func NewBox(s store.Store, opts ...later.BoxOption) *later.Box { return functions.NewBox(s, opts...) }

// GetStore returns the store that box was opened on.
func GetStore(box *later.Box) store.Store { return GetStores(box)[0] }

// GetStores returns the store of box, followed by the in-memory store of its
// [later.Actions] if that is a different one.
func GetStores(box *later.Box) []store.Store { return functions.GetStores(box) }

// NewPushOption returns an option that calls apply on the push before it is stored.
func NewPushOption(apply func(*store.Push) error) later.PushOption {
	return functions.NewPushOption(apply)
}

// ValidatePushOption returns the error with which a push would refuse option, if any.
func ValidatePushOption(option later.PushOption) error {
	return functions.ApplyPushOption(option, new(store.Push))
}
