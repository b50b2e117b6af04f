# Each target installs what it needs first; see scripts/setup.

SHELL := /bin/bash
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rdmaprobed/tools
export PATH := $(TOOLS)/bin:$(TOOLS)/go/bin:$(PATH)

VERSION ?= $(shell scripts/version)
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
BRANCH ?= $(shell git rev-parse --abbrev-ref HEAD 2>/dev/null || echo unknown)
STAMP := -X github.com/prometheus/common/version

# The transports that need headers of their own. `make build TAGS=` leaves them out.
TAGS ?= $(shell scripts/tags)

.PHONY: build install uninstall package container generate lint demo clean
.PHONY: test test-long test-container test-sanitize fuzz soak bench
.NOTPARALLEL:

build:
	@scripts/setup build $(if $(TAGS),transports)
	go build -tags '$(TAGS)' -o bin/rdmaprobed \
		-ldflags '$(STAMP).Version=$(VERSION) $(STAMP).Revision=$(REVISION) $(STAMP).Branch=$(BRANCH)' \
		./cmd/rdmaprobed

PREFIX ?= /usr/local
install: build
	scripts/install bin/rdmaprobed '$(PREFIX)' '$(DESTDIR)'

uninstall:
	scripts/uninstall '$(PREFIX)' '$(DESTDIR)'

# A deb, an rpm and a tarball, in dist/.
package: build
	@scripts/setup package
	scripts/package bin/rdmaprobed '$(VERSION)' dist

# The image IMAGE, on the Containerfile's base or on BASE.
IMAGE ?= rdmaprobed:latest
container: build
	@scripts/setup container
	buildah build $(if $(BASE),--build-arg BASE='$(BASE)') --file packaging/container/Containerfile --tag '$(IMAGE)' bin

# The dashboards and rules under configs/.
generate:
	@scripts/setup build
	go -C tools/monitoring run .

# Plain `go test ./...` runs only the tests that need no guest and no other program.
test:
	@scripts/setup build transports lab package test
	scripts/test -tags 'lab,$(TAGS)' -timeout 20m

test-long:
	@scripts/setup build transports lab package test kubernetes slurm
	RDMAPROBED_TEST_LONG=1 scripts/test -tags 'lab,long,$(TAGS)' -timeout 6h

# Builds the image on a base from debootstrap, and runs it. It needs root.
test-container:
	@scripts/setup build transports lab container
	go test -count=1 -timeout 30m -tags lab,container -run Image ./test/install

# The C code under AddressSanitizer and UBSan, natively and in the lab.
test-sanitize: export CGO_CFLAGS := -O1 -g -fsanitize=undefined -fno-sanitize-recover=all
test-sanitize: export CGO_LDFLAGS := -fsanitize=undefined
test-sanitize:
	@scripts/setup build transports lab test
	go test -tags 'lab,$(TAGS)' -asan -p 1 -count=1 ./probe ./internal/transport/... ./internal/mesh
	go test -tags 'lab,$(TAGS)' -asan -count=1 -run Libraries ./cmd/rdmaprobed
	RDMAPROBED_TEST_CHECKER=-asan go test -tags lab -count=1 \
		-run 'TestEveryOperationRuns/on_Soft|TestDefaultMesh/cm' ./test/e2e

# Each fuzz target in turn, for FUZZ_TIME.
FUZZ_TIME ?= 5m
fuzz:
	@scripts/setup build
	@scripts/fuzz $(FUZZ_TIME)

# Random faults on three guests for SOAK_TIME, chosen by SOAK_SEED.
SOAK_TIME ?= 1h
SOAK_SEED ?= 1
soak:
	@scripts/setup build transports lab
	go run ./test/soak -for $(SOAK_TIME) -seed $(SOAK_SEED)

lint:
	@scripts/setup build transports lint
	@scripts/lint

# BENCH=name runs one benchmark.
bench:
	@scripts/setup build transports lab test
	go run ./test/bench $(BENCH)

# Runs until Ctrl-C, or for DEMO_SECONDS. Not `go run`, which fails after Ctrl-C
# however well the program ends.
demo: build
	@scripts/setup lab
	go build -o bin/demo ./test/demo
	@DEMO_SECONDS='$(DEMO_SECONDS)' exec bin/demo bin/rdmaprobed

clean:
	rm -rf bin dist
