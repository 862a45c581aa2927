GOLANGCI_LINT := .cache/golangci-lint-v2.15.0/golangci-lint
# The commit of the oldest release, whose config schema must still upgrade.
RELEASED := 01afe68
# The tests mostly wait for servers, so more of them than cores can run at once. make lint runs go vet.
GO_TEST := go test -vet=off -parallel 8 -timeout 30m
# make test leaves these to make test-full, to stay under five minutes. To run them too: make test SLOW_TESTS=
SLOW_TESTS := ^Test(Scripts|Extension|WithBytes|Model|KeyedWritesMatchTheModel|RelatedTables.*|Instances.*|ADemotedPrimary.*)$$
SLOW_TESTS := $(SLOW_TESTS)|^Test(ACommitThatWaits|AWaitShows|ASlowServer|ASilentConnection|AHeld|StopOnEOFGivesUp|RetentionDrops|DefaultParallelism|ConnectionsSkip|RecordsWhoseOrder)

.PHONY: build dist demo test test-full test-upgrade test-citus test-timescaledb test-parquet test-dist lint bench chaos

build:
	CGO_ENABLED=0 go build -buildvcs=auto -trimpath -o bin/vkconf ./cmd/vkconf

dist:
	@scripts/need dpkg
	scripts/dist $(PLATFORMS)

demo: build
	@scripts/need postgres
	bin/vkconf demo

test:
	@scripts/need postgres
	$(GO_TEST) -skip '$(SLOW_TESTS)' ./...

# The command line's tests start thousands of processes and measure their memory, so they run without the race detector.
test-full:
	@scripts/need postgres postgis java kdc cc pgbouncer mariadb kcat chromium prometheus python
	@scripts/python -c ''
	scripts/with-kafka $(GO_TEST) -tags apache -race -count=1 $$(go list -tags apache ./... | grep -v '/cmd/vkconf$$')
	scripts/with-kafka $(GO_TEST) -tags apache -count=1 ./cmd/vkconf

test-upgrade: .cache/vkconf-$(RELEASED)
	@scripts/need postgres
	VKCONF_RELEASED="$(abspath $<)" $(GO_TEST) -tags upgrade -run TestUpgrade ./cmd/vkconf

# These two take a superuser's URL, in VKCONF_TEST_CITUS and VKCONF_TEST_TIMESCALEDB.
test-citus:
	$(GO_TEST) -tags extensions -count=1 -run TestCitus ./loader

test-timescaledb:
	$(GO_TEST) -tags extensions -count=1 -run TestTimescaleDB ./loader

# This takes a checkout of github.com/apache/parquet-testing, in VKCONF_TEST_PARQUET.
test-parquet:
	VKCONF_TEST_PARQUET="$(abspath $(VKCONF_TEST_PARQUET))" $(GO_TEST) -tags corpus -count=1 -v -run TestCorpus ./parser/internal/parquet

test-dist: dist
	@scripts/need postgres
	scripts/test-dist

lint: $(GOLANGCI_LINT)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go vet -tags apache,corpus,extensions,upgrade ./...
	$(GOLANGCI_LINT) run ./...

bench: build
	@scripts/need postgres java
	scripts/with-kafka go run ./test/bench -vkconf bin/vkconf $(BENCH_FLAGS)

chaos: build
	@scripts/need postgres java
	scripts/with-kafka --no-node go run ./test/chaos -vkconf bin/vkconf $(CHAOS_FLAGS)

$(GOLANGCI_LINT):
	GOBIN="$(abspath $(@D))" go install github.com/golangci/golangci-lint/v2/cmd/$(subst lint-,lint@,$(notdir $(@D)))

.cache/vkconf-$(RELEASED):
	source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && git archive $(RELEASED) | tar -x -C "$$source" && \
		go build -C "$$source" -o "$(abspath $@)" ./cmd/vkconf
