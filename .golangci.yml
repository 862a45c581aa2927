version: "2"

run:
  timeout: 10m
  build-tags: [apache, corpus, extensions, upgrade]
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
          files: ["**/parser/record/**", "**/internal/fault/**", "**/internal/cache/**", "**/internal/sqlscan/**", "**/loadspec/**", "!$test"]
          list-mode: lax
          deny: &upward [{pkg: github.com/vkconf/vkconf/, desc: imports point down}]
          allow: [
            &record github.com/vkconf/vkconf/parser/record,
            &loadspec github.com/vkconf/vkconf/loadspec,
            github.com/vkconf/vkconf/internal/fault,
            github.com/vkconf/vkconf/internal/sqlscan]
        ground:
          files: ["${config-path}/internal/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *loadspec, &ground github.com/vkconf/vkconf/internal/]
        source:
          files: ["${config-path}/source/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *ground, &source github.com/vkconf/vkconf/source]
        formats:
          files: ["${config-path}/parser/**", "${config-path}/filter/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*loadspec, *ground, &parser github.com/vkconf/vkconf/parser, &filter github.com/vkconf/vkconf/filter]
        sink:
          files: ["${config-path}/sink/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *loadspec, *ground, &sink github.com/vkconf/vkconf/sink]
        loader:
          files: ["${config-path}/loader/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*loadspec, *ground, *source, *filter, *parser, *sink, &loader github.com/vkconf/vkconf/loader]
        schema:
          files: ["${config-path}/schema/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*loadspec, *ground, *sink, &schema github.com/vkconf/vkconf/schema]
        export:
          files: ["${config-path}/export/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*record, *ground, *source, *schema, &export github.com/vkconf/vkconf/export]
        mirror:
          files: ["${config-path}/mirror/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*loadspec, *ground, *source, *parser, *sink, *loader, *schema, &mirror github.com/vkconf/vkconf/mirror]
        pipeline:
          files: ["${config-path}/pipeline/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*loadspec, *ground, *source, *filter, *parser, *sink, *loader, *export, *mirror, *schema, &pipeline github.com/vkconf/vkconf/pipeline]
        scheduler:
          files: ["${config-path}/scheduler/**", "!$test"]
          list-mode: lax
          deny: *upward
          allow: [*loadspec, *ground, *source, *parser, *sink, *loader, *export, *mirror, *schema, *pipeline, github.com/vkconf/vkconf/scheduler]
        # No tool imports another, and what the tools share imports none.
        tools:
          files: ["${config-path}/cmd/vkconf/internal/**", "!$test"]
          list-mode: lax
          deny: [{pkg: github.com/vkconf/vkconf/cmd/, desc: no tool imports another}, {pkg: github.com/vkconf/vkconf/test/, desc: it is for tests}]
          allow:
            - github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn
            - github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql
            - github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool
            - github.com/vkconf/vkconf/cmd/vkconf/internal/monitor
            - github.com/vkconf/vkconf/cmd/vkconf/internal/output
            - github.com/vkconf/vkconf/cmd/vkconf/internal/sample
            - github.com/vkconf/vkconf/cmd/vkconf/internal/setup
        kafka-readers:
          files: [$all, "!**/internal/kafka/**", "!$test"]
          deny:
            - {pkg: github.com/segmentio/kafka-go, desc: its readers deliver aborted records; go through internal/kafka}
        avro-decoders:
          files: [$all, "!**/parser/internal/avro/**", "!$test"]
          deny:
            - {pkg: github.com/hamba/avro, desc: it is archived; only the Avro format uses it and only for schemas}
