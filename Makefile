.PHONY: build test lint bench release torture fuzz compatibility

build:
	CGO_ENABLED=0 go build ./cmd/later

test:
	scripts/test

lint:
	scripts/lint

bench:
	scripts/bench $(ARGS)

release:
	scripts/release

torture:
	scripts/torture $(ARGS)

fuzz:
	scripts/fuzz $(ARGS)

compatibility:
	scripts/compatibility $(ARGS)
