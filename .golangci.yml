version: "2"

run:
  timeout: 10m
  build-tags: [apache]
  allow-parallel-runners: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/vkconf/vkconf]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  exclusions:
    presets: [std-error-handling]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # One rule for each layer of docs/architecture.md. Each denies the layers above it.
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          list-mode: lax
          deny:
            - &admin {pkg: github.com/vkconf/vkconf/internal/admin, desc: imports point down}
            - &console {pkg: github.com/vkconf/vkconf/internal/console, desc: imports point down}
            - &replay {pkg: github.com/vkconf/vkconf/internal/replay, desc: imports point down}
            - &demo {pkg: github.com/vkconf/vkconf/internal/demo, desc: imports point down}
        export:
          files: ["**/internal/export/**", "!$test"]
          list-mode: lax
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - &scheduler {pkg: github.com/vkconf/vkconf/scheduler, desc: imports point down}
        schema:
          files: ["**/schema/**", "!**/parser/**", "!$test"]
          list-mode: lax
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - &export {pkg: github.com/vkconf/vkconf/internal/export, desc: imports point down}
        load:
          files: ["**/internal/load/**", "!$test"]
          list-mode: lax
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - &schema {pkg: github.com/vkconf/vkconf/schema, desc: imports point down}
        target:
          files: ["**/internal/target/**", "!$test"]
          list-mode: lax
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - &load {pkg: github.com/vkconf/vkconf/internal/load, desc: imports point down}
        source:
          files: ["**/source/**", "!$test"]
          list-mode: lax
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - &target {pkg: github.com/vkconf/vkconf/internal/target, desc: imports point down}
        formats:
          files: ["**/parser/**", "**/filter/**", "!**/parser/record/**", "!$test"]
          list-mode: lax
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - *target
            - &source {pkg: github.com/vkconf/vkconf/source, desc: imports point down}
        column:
          files: ["**/internal/column/**", "!$test"]
          list-mode: lax
          allow: [github.com/vkconf/vkconf/parser/record]
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - *target
            - *source
            - &parser {pkg: github.com/vkconf/vkconf/parser, desc: imports point down}
            - &filter {pkg: github.com/vkconf/vkconf/filter, desc: imports point down}
        outside:
          files: ["**/internal/kafka/**", "**/internal/pg/**", "**/internal/registry/**", "**/internal/settings/**", "!$test"]
          list-mode: lax
          allow: [github.com/vkconf/vkconf/parser/record]
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - *target
            - *source
            - *parser
            - *filter
            - &column {pkg: github.com/vkconf/vkconf/internal/column, desc: imports point down}
        params:
          files: ["**/internal/params/**", "!$test"]
          list-mode: lax
          allow: [github.com/vkconf/vkconf/parser/record]
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - *target
            - *source
            - *parser
            - *filter
            - *column
            - &kafka {pkg: github.com/vkconf/vkconf/internal/kafka, desc: imports point down}
            - &pg {pkg: github.com/vkconf/vkconf/internal/pg, desc: imports point down}
            - &registry {pkg: github.com/vkconf/vkconf/internal/registry, desc: imports point down}
            - &settings {pkg: github.com/vkconf/vkconf/internal/settings, desc: imports point down}
        loadspec:
          files: ["**/loadspec/**", "!$test"]
          list-mode: lax
          allow: [github.com/vkconf/vkconf/parser/record]
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - *target
            - *source
            - *parser
            - *filter
            - *column
            - *kafka
            - *pg
            - *registry
            - *settings
            - &params {pkg: github.com/vkconf/vkconf/internal/params, desc: imports point down}
        words:
          files: ["**/parser/record/**", "**/internal/fault/**", "!$test"]
          list-mode: lax
          allow: [github.com/vkconf/vkconf/parser/record]
          deny:
            - *admin
            - *console
            - *replay
            - *demo
            - *scheduler
            - *export
            - *schema
            - *load
            - *target
            - *source
            - *parser
            - *filter
            - *column
            - *kafka
            - *pg
            - *registry
            - *settings
            - *params
            - &loadspec {pkg: github.com/vkconf/vkconf/loadspec, desc: imports point down}
        kafka-readers:
          files: [$all, "!**/internal/kafka/**", "!$test"]
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: its readers deliver aborted records; go through internal/kafka}
        avro-decoders:
          files: [$all, "!**/parser/internal/avro/**", "!$test"]
          deny:
            - {pkg: github.com/hamba/avro, desc: it is archived; only the Avro format uses it and only for schemas}
