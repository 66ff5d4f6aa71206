version: "2"

run:
  timeout: 20m

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
    - wastedassign
  settings:
    # The layers that docs/architecture.md draws.
    depguard:
      rules:
        foundations:
          list-mode: lax
          files: ["**/row/**", "**/internal/{problem,retry,secret,disk,journal,store}/**", "!$test"]
          allow:
            - github.com/joinery/joinery/internal/disk
            - github.com/joinery/joinery/internal/fdlimit
            - github.com/joinery/joinery/internal/keyhash
            - github.com/joinery/joinery/internal/tag
          deny:
            - { pkg: github.com/joinery/joinery/, desc: a foundation knows nothing above it }
        language:
          list-mode: lax
          files: ["**/enrich/internal/{sql,expr,plan,operator}/**", "!$test"]
          allow:
            - github.com/joinery/joinery/enrich/internal/sql
            - github.com/joinery/joinery/enrich/internal/expr
            - github.com/joinery/joinery/enrich/internal/plan
            - github.com/joinery/joinery/enrich/internal/operator
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/, desc: the language knows nothing of the running engine }
        catalog:
          list-mode: lax
          files: ["**/enrich/internal/catalog/**", "!$test"]
          allow:
            - github.com/joinery/joinery/enrich/internal/sql
            - github.com/joinery/joinery/enrich/internal/expr
            - github.com/joinery/joinery/enrich/internal/plan
            - github.com/joinery/joinery/enrich/internal/operator
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/, desc: the catalog is pure }
            - { pkg: github.com/joinery/joinery/internal/journal, desc: the catalog is pure }
            - { pkg: github.com/joinery/joinery/internal/disk, desc: the catalog is pure }
            - { pkg: os, desc: the catalog is pure }
        storage:
          list-mode: lax
          files: ["**/enrich/internal/{commit,folder}/**", "!$test"]
          allow:
            - github.com/joinery/joinery/enrich/internal/operator
            - github.com/joinery/joinery/enrich/internal/catalog
            - github.com/joinery/joinery/enrich/internal/folder
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/, desc: commit and folder lie under the rest of the engine }
        reading-and-links:
          list-mode: lax
          files: ["**/enrich/internal/{read,link}/**", "!$test"]
          allow:
            - github.com/joinery/joinery/enrich/internal/expr
            - github.com/joinery/joinery/enrich/internal/operator
            - github.com/joinery/joinery/enrich/internal/catalog
            - github.com/joinery/joinery/enrich/internal/commit
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/, desc: read and link lie directly on commit }
        history:
          list-mode: lax
          files: ["**/enrich/internal/history/**", "!$test"]
          allow:
            - github.com/joinery/joinery/enrich/internal/operator
            - github.com/joinery/joinery/enrich/internal/catalog
            - github.com/joinery/joinery/enrich/internal/commit
            - github.com/joinery/joinery/enrich/internal/read
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/, desc: history only reads }
        workers:
          list-mode: lax
          files: ["**/enrich/internal/{post,recovery,refresh,consume,deliver,upkeep}/**", "!$test"]
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/build, desc: a worker asks for a redefinition through a callback }
            - { pkg: github.com/joinery/joinery/enrich/internal/statement, desc: a worker asks for a redefinition through a callback }
            - { pkg: github.com/joinery/joinery/enrich/internal/engine, desc: a worker asks for a redefinition through a callback }
        build:
          list-mode: lax
          files: ["**/enrich/internal/build/**", "!$test"]
          deny:
            - { pkg: github.com/joinery/joinery/enrich/internal/statement, desc: build knows no statements }
            - { pkg: github.com/joinery/joinery/enrich/internal/engine, desc: build knows no statements }
        engine:
          list-mode: lax
          files: ["**/enrich/*.go", "**/enrich/internal/**", "!**/enrich/internal/{split,dialect}/**", "!$test"]
          deny:
            - { pkg: github.com/joinery/joinery/enrich/replicated, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/enrich/internal/split, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/enrich/internal/dialect, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/internal/replica, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/internal/fleet, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/api, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/dimension, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/ingest, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/joinery/joinery/changelog/, desc: the engine knows no protocol and no mode }
            - { pkg: net/http, desc: the engine knows no protocol and no mode }
            - { pkg: database/sql, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/redis, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/twmb, desc: the engine knows no protocol and no mode }
            - { pkg: github.com/segmentio, desc: the engine knows no protocol and no mode }
        connectors:
          list-mode: lax
          files: ["**/{connector,dimension,changelog,ingest}/**", "**/internal/format/**", "!$test"]
          deny:
            - { pkg: github.com/joinery/joinery/enrich, desc: connectors and formats know no engine }
            - { pkg: github.com/joinery/joinery/api, desc: connectors and formats know no engine }
            - { pkg: github.com/joinery/joinery/internal/fleet, desc: connectors and formats know no engine }
        formats:
          list-mode: lax
          files: ["**/internal/format/**", "!**/internal/format/registry/**", "!$test"]
          deny:
            - { pkg: github.com/joinery/joinery/internal/format/registry, desc: a format does not know the others }
        api:
          list-mode: lax
          files: ["**/api/*.go", "!$test"]
          deny:
            - { pkg: github.com/joinery/joinery/enrich/replicated, desc: the API serves any Backend }
            - { pkg: github.com/joinery/joinery/internal/replica, desc: the API serves any Backend }
            - { pkg: github.com/joinery/joinery/internal/fleet, desc: the API serves any Backend }
            - { pkg: github.com/joinery/joinery/dimension, desc: the API serves any Backend }
            - { pkg: github.com/joinery/joinery/ingest/, desc: the API serves any Backend }
    forbidigo:
      forbid:
        - { pattern: '^(os\.Exit|log\.Fatal.*)$', msg: only a main package may end the process }
        - { pattern: '[sS]tore\.Live$', msg: reach the live state through a ReadTx or a WriteTx }
  exclusions:
    rules:
      - { linters: [forbidigo], text: main package, path: '^cmd/|(main|_test)\.go$|^internal/testservices/' }
      - { linters: [forbidigo], text: live state, path: '^(enrich/internal/commit|internal/store)/|_test\.go$' }
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
