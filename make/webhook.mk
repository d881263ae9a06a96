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
