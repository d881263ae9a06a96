# Everything but the race tests shares one build of the dependencies, without cgo.
export CGO_ENABLED := 0

TOOLS := $(CURDIR)/bin/tools
export PATH := $(TOOLS):$(PATH)
# A cached finding keeps the path of the checkout that made it, and its nolint comment is looked up there.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

# lint runs the whole of go vet, so the tests need not run part of it again.
GO_TEST := go test -vet=off
# A machine holds one lab at a time, and a cached result says nothing about a cluster.
LAB_TEST := $(GO_TEST) -p 1 -count=1 -v
E2E_TIMEOUT ?= 60m
MATRIX_TIMEOUT ?= 240m
BENCH_TIMEOUT ?= 90m

# MATRIX_PART is a pattern for go test's -run. Naming its packages too saves linking the tests of all the others.
export MATRIX_RUN := $(or $(value MATRIX_PART),Matrix)
MATRIX_PACKAGES ?= ./test/...
# Runs the tests after it, and records their results in docs/tested.md.
TESTED := go run ./hack/tested

IS_ROOT := $(filter 0,$(shell id -u))
CAN_RUN_LAB := $(and $(IS_ROOT),$(filter Linux,$(shell uname -s)))
AS_ROOT := $(if $(IS_ROOT),,sudo --preserve-env=CPJOIN_LAB_DIR,CPJOIN_LAB_SOURCE env "PATH=$$PATH")

.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: build lab tools demo lab-down lint test test-unit test-sweep test-smoke test-e2e test-matrix cross-compile bench need-lab

build:
	go build -o bin/kubectl-cpjoin ./cmd/kubectl-cpjoin

lab:
	go build -o bin/lab ./test/lab/cmd/lab

tools:
	@.ci/install-tools "$(TOOLS)"

demo: build lab
	$(AS_ROOT) test/lab/demo.sh bin

lab-down: lab
	$(AS_ROOT) bin/lab down

lint: tools
	"$(TOOLS)/golangci-lint" run --build-tags e2e,matrix ./...
	go vet -tags e2e,matrix ./...
	.ci/check-scripts

test-unit: tools
	CGO_ENABLED=1 $(GO_TEST) -race ./...

# Under the race detector, the sweep takes only a small sample.
test-sweep:
	CPJOIN_SIM_CASES=broad $(GO_TEST) -run TestSweep ./test/sim

test-smoke: need-lab tools
	$(LAB_TEST) -tags e2e -timeout $(E2E_TIMEOUT) ./test/e2e/smoke

test-e2e: need-lab tools
	$(if $(RECORD),$(TESTED) -run '$(E2E_SKIP)' --) \
	  $(LAB_TEST) -tags e2e -timeout $(E2E_TIMEOUT) -skip '$(E2E_SKIP)' ./test/e2e/...

test: lint test-unit test-sweep $(if $(CAN_RUN_LAB),test-smoke)
ifeq ($(CAN_RUN_LAB),)
	@printf '%s\n' '' \
	  '************************************************************************' \
	  '  SKIPPED: the test on a real cluster. It needs root on Linux.' \
	  '  Run it with: sudo env "PATH=$$PATH" make test-smoke' \
	  '************************************************************************' >&2
ifeq ($(CI),true)
	@echo 'With CI=true, that is a failure.' >&2; exit 1
endif
endif

test-matrix: need-lab tools $(if $(MATRIX_PART),,cross-compile)
ifeq ($(MATRIX_PART),)
	CPJOIN_SIM_CASES=100 $(GO_TEST) -timeout $(MATRIX_TIMEOUT) -run TestSweep ./test/sim
endif
	$(TESTED) -run "$$MATRIX_RUN" -- \
	  $(LAB_TEST) -tags e2e,matrix -timeout $(MATRIX_TIMEOUT) -run "$$MATRIX_RUN" $(MATRIX_PACKAGES)

.PHONY: tested

tested:
	$(TESTED)

cross-compile:
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/kubectl-cpjoin
	GOOS=windows GOARCH=amd64 go build -o /dev/null ./cmd/kubectl-cpjoin

bench: need-lab
	$(GO_TEST) -p 1 -run '^$$' -bench . -benchmem ./pkg/...
	$(GO_TEST) -timeout $(BENCH_TIMEOUT) -run '^$$' -bench Size ./test/sim
	$(LAB_TEST) -tags e2e -timeout $(BENCH_TIMEOUT) -run '^$$' -bench . ./test/bench/...

need-lab:
ifeq ($(CAN_RUN_LAB),)
	@echo 'The lab needs root on Linux. Try: sudo env "PATH=$$PATH" make $(MAKECMDGOALS)' >&2; exit 1
endif

# The fault matrix.

# FAULTS_PART names a scenario, FAULTS_CASES matches cases, and FAULTS_RECORD is a file of those that have passed.
export FAULTS_PART FAULTS_CASES
export FAULTS_FILE := $(abspath $(FAULTS_RECORD))
FAULTS_SEED ?= 1

.PHONY: test-faults

# A run that leaves cases out is no result for docs/tested.md.
test-faults: need-lab
	$(if $(FAULTS_CASES)$(FAULTS_RECORD),,$(TESTED) -run "TestFaultsAtEveryStep/$$FAULTS_PART" --) \
	  $(LAB_TEST) -tags e2e,matrix -timeout $(MATRIX_TIMEOUT) ./test/e2e/faults \
	  -run "TestFaultsAtEveryStep/$$FAULTS_PART" \
	  -args -cases "$$FAULTS_CASES" -record "$$FAULTS_FILE" -seed $(FAULTS_SEED)

# The webhook's image and chart.

IMAGE ?= localhost/cpjoin-webhook:dev
IMAGE_ARCH ?= amd64,arm64
IMAGE_ARCHIVE ?= dist/cpjoin-webhook.tar
export IMAGE IMAGE_ARCH IMAGE_ARCHIVE

.PHONY: image image-push lint-chart

image image-push:
	go build -o bin/image ./hack/image
	GOFLAGS="$$(go env GOFLAGS) -trimpath" bin/image -image "$$IMAGE" -arch "$$IMAGE_ARCH" -output "$$IMAGE_ARCHIVE" $(if $(filter image-push,$@),-push)

ifeq ($(origin IMAGE),file)
ifneq ($(filter image-push,$(MAKECMDGOALS)),)
$(error Name the registry: make image-push IMAGE=registry.example.com/cpjoin-webhook:TAG)
endif
endif

lint: lint-chart

lint-chart: tools
	"$(TOOLS)/helm" lint --strict charts/cpjoin-webhook --set image.repository=localhost/cpjoin-webhook,image.tag=dev

# A release's files.

VERSION ?= v0.0.0-dev
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64
DIST_URL ?= https://github.com/cpjoin/cpjoin/releases/download/$(VERSION)
DIST_DIR ?= dist/$(VERSION)

.PHONY: dist reference

dist:
	$(MAKE) image IMAGE="localhost/cpjoin-webhook:$(VERSION)" IMAGE_ARCHIVE="$(DIST_DIR)/cpjoin-webhook_$(VERSION)_image.tar"
	go run ./hack/dist -version "$(VERSION)" -platforms "$(PLATFORMS)" -url "$(DIST_URL)" -output "$(DIST_DIR)"

reference:
	$(GO_TEST) ./cmd/kubectl-cpjoin ./pkg/check ./test/sim -run TestGolden -update
