version: "2"

run:
  build-tags: [compatibility]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # The layers of docs/architecture.md. A file must pass every rule that matches it.
    # An entry is a prefix unless it ends with $. In lax mode, the longest match decides.
    depguard:
      rules:
        layer-0:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/{redact,store,syncutil}/*.go"
          deny: &whole-module
            - {pkg: github.com/later-queue/later, desc: "a package imports only lower layers: see docs/architecture.md"}
        layer-1:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/{bridge/registry,codec,httputil}/*.go"
            - "${config-path}/internal/store/{cursor,groupcommit,lease,verify}/*.go"
          allow:
            - github.com/later-queue/later/internal/redact
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/syncutil
          deny: *whole-module
        scheduler: # no I/O, locks or goroutines
          list-mode: strict
          files:
            - "!$test"
            - "${config-path}/internal/scheduler/*.go"
          allow: [cmp$, container/heap$, encoding/json$, errors$, fmt$, hash/fnv$, iter$, maps$, math$, math/rand/v2$, slices$, strconv$, strings$, time$, github.com/later-queue/later/internal/store$]
        layer-2-stores:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/store/{memory,postgres,sqlite}/**"
          allow:
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/store/cursor
            - github.com/later-queue/later/internal/store/groupcommit
            - github.com/later-queue/later/internal/store/lease
            - github.com/later-queue/later/internal/syncutil
          deny: *whole-module
        layer-2-kafka:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/store/kafka/**"
          allow:
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/store/cursor
            - github.com/later-queue/later/internal/store/groupcommit
            - github.com/later-queue/later/internal/store/lease
            - github.com/later-queue/later/internal/store/sqlite
            - github.com/later-queue/later/internal/syncutil
          deny: *whole-module
        layer-2-engine:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/engine/**"
          allow:
            - github.com/later-queue/later/internal/redact
            - github.com/later-queue/later/internal/scheduler
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/store/lease
            - github.com/later-queue/later/internal/syncutil
          deny: *whole-module
        layer-3-root:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/*.go"
          allow:
            - github.com/later-queue/later/internal/bridge/registry
            - github.com/later-queue/later/internal/codec
            - github.com/later-queue/later/internal/engine
            - github.com/later-queue/later/internal/redact
            - github.com/later-queue/later/internal/scheduler
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/store/memory
            - github.com/later-queue/later/internal/store/sqlite
            - github.com/later-queue/later/internal/syncutil
          deny: *whole-module
        layer-3-bridge:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/bridge/*.go"
          allow:
            - github.com/later-queue/later$
            - github.com/later-queue/later/internal/bridge/registry
            - github.com/later-queue/later/internal/store$
          deny: *whole-module
        layer-4-stores:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/{kafka,postgres}/**"
          allow:
            - github.com/later-queue/later$
            - github.com/later-queue/later/internal/bridge$
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/store/kafka
            - github.com/later-queue/later/internal/store/postgres
          deny: *whole-module
        layer-4-senders:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/send/**"
          allow:
            - github.com/later-queue/later$
            - github.com/later-queue/later/internal/codec
            - github.com/later-queue/later/internal/redact
            - github.com/later-queue/later/internal/syncutil
            - github.com/later-queue/later/send/
          deny: *whole-module
        layer-4-admin:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/{admin,latertest,metrics,tracing}/**"
          allow:
            - github.com/later-queue/later$
            - github.com/later-queue/later/admin
            - github.com/later-queue/later/internal/bridge$
            - github.com/later-queue/later/internal/codec
            - github.com/later-queue/later/internal/engine
            - github.com/later-queue/later/internal/httputil
            - github.com/later-queue/later/internal/redact
            - github.com/later-queue/later/internal/store$
            - github.com/later-queue/later/internal/store/memory
            - github.com/later-queue/later/internal/syncutil
          deny: *whole-module
        layer-5-storeurl:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/storeurl/**"
          deny:
            - {pkg: github.com/later-queue/later/internal/serve, desc: serve is above storeurl}
        layer-5-serve:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/{serve,storeurl}/**"
          deny:
            - {pkg: github.com/later-queue/later/internal/cli, desc: cli is above serve and storeurl}
        product:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/**"
            - "!${config-path}/{bench,test}/**"
            - "!${config-path}/internal/{store/storetest,testutil}/**"
          deny:
            - {pkg: github.com/later-queue/later/internal/store/storetest, desc: only tests import test support}
            - {pkg: github.com/later-queue/later/internal/testutil, desc: only tests import test support}
        examples:
          list-mode: lax
          files:
            - "${config-path}/examples/**"
          deny:
            - {pkg: github.com/later-queue/later/internal, desc: an example must compile in another module}
        test-module:
          list-mode: lax
          files:
            - "${config-path}/**"
            - "!${config-path}/test/**"
          deny:
            - {pkg: github.com/later-queue/later/test$, desc: no other module imports the test module}
            - {pkg: github.com/later-queue/later/test/, desc: no other module imports the test module}
        bench-module:
          list-mode: lax
          files:
            - "${config-path}/**"
            - "!${config-path}/bench/**"
          deny:
            - {pkg: github.com/later-queue/later/bench, desc: no other module imports the bench module}
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
