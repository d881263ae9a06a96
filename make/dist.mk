VERSION ?= v0.0.0-dev
PLATFORMS ?= linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64
DIST_URL ?= https://github.com/cpjoin/cpjoin/releases/download/$(VERSION)
DIST_DIR ?= dist/$(VERSION)

.PHONY: dist reference

dist:
	$(MAKE) image IMAGE="localhost/cpjoin-webhook:$(VERSION)" IMAGE_ARCHIVE="$(DIST_DIR)/cpjoin-webhook_$(VERSION)_image.tar"
	go run ./hack/dist -version "$(VERSION)" -platforms "$(PLATFORMS)" -url "$(DIST_URL)" -output "$(DIST_DIR)"

reference:
	$(GO_TEST) ./cmd/kubectl-cpjoin -run TestReferenceIsCurrent -write-reference
