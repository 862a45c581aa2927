version: "2"

run:
  timeout: 10m
  build-tags: [apache, upgrade]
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
        # One rule for each layer of docs/architecture.md, from the bottom up. Of this
        # module, a layer may import only itself and those before it.
        words:
          files: ["**/parser/record/**", "**/internal/fault/**", "**/internal/cache/**", "!$test"]
          list-mode: lax
          deny: &upward [{pkg: github.com/vkconf/vkconf/, desc: imports point down}]
          allow: [
            &record github.com/vkconf/vkconf/parser/record,
            &cache github.com/vkconf/vkconf/internal/cache,
            &fault github.com/vkconf/vkconf/internal/fault]
        loadspec:
          files: ["**/loadspec/**", "**/internal/sqlscan/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *fault,
            &loadspec github.com/vkconf/vkconf/loadspec,
            &sqlscan github.com/vkconf/vkconf/internal/sqlscan]
        params:
          files: ["**/internal/params/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *fault, *cache, *loadspec, *sqlscan,
            &params github.com/vkconf/vkconf/internal/params]
        outside:
          files: ["**/internal/kafka/**", "**/internal/pg/**", "**/internal/registry/**", "**/internal/settings/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *fault, *cache, *loadspec, *sqlscan, *params,
            &kafka github.com/vkconf/vkconf/internal/kafka,
            &pg github.com/vkconf/vkconf/internal/pg,
            &registry github.com/vkconf/vkconf/internal/registry,
            &settings github.com/vkconf/vkconf/internal/settings]
        column:
          files: ["**/internal/column/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings,
            &column github.com/vkconf/vkconf/internal/column]
        formats:
          files: ["**/parser/**", "**/filter/**", "!**/parser/record/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column,
            &parser github.com/vkconf/vkconf/parser,
            &filter github.com/vkconf/vkconf/filter]
        source:
          files: ["**/source/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column, *parser, *filter,
            &source github.com/vkconf/vkconf/source]
        target:
          files: ["**/internal/target/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column, *parser, *filter, *source,
            &target github.com/vkconf/vkconf/internal/target]
        load:
          files: ["**/internal/load/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column, *parser, *filter, *source, *target,
            &load github.com/vkconf/vkconf/internal/load]
        schema:
          files: ["**/schema/**", "!**/parser/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column, *parser, *filter, *source, *target, *load,
            &schema github.com/vkconf/vkconf/schema]
        export:
          files: ["**/internal/export/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column, *parser, *filter, *source, *target, *load, *schema,
            &export github.com/vkconf/vkconf/internal/export]
        scheduler:
          files: ["**/scheduler/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*fault, *cache, *loadspec, *sqlscan, *params, *kafka, *pg, *registry, *settings, *column, *parser, *filter, *source, *target, *load, *schema, *export,
            &scheduler github.com/vkconf/vkconf/scheduler]
        kafka-readers:
          files: [$all, "!**/internal/kafka/**", "!$test"]
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: its readers deliver aborted records; go through internal/kafka}
        avro-decoders:
          files: [$all, "!**/parser/internal/avro/**", "!$test"]
          deny:
            - {pkg: github.com/hamba/avro, desc: it is archived; only the Avro format uses it and only for schemas}
