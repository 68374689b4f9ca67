package later

import (
	"github.com/later-queue/later/internal/bridge/registry"
	"github.com/later-queue/later/internal/store"
)

func init() {
	registry.Register(registry.Functions[Box, BoxOption, PushOption]{
		NewBox:    newBox,
		GetStores: (*Box).getStores,
		NewPushOption: func(apply func(*store.Push) error) PushOption {
			return func(p *pushConfig) error { return apply((*store.Push)(p)) }
		},
		ApplyPushOption: func(option PushOption, p *store.Push) error { return option((*pushConfig)(p)) },
	})
}
