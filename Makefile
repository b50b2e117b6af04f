# Each target installs what it needs first; see scripts/setup.

SHELL := /bin/bash
TOOLS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rdmaprobed/tools
export PATH := $(TOOLS)/bin:$(TOOLS)/go/bin:$(PATH)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
REVISION ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
BRANCH ?= $(shell git rev-parse --abbrev-ref HEAD 2>/dev/null || echo unknown)
STAMP := -X github.com/prometheus/common/version

# One package at a time: labs that compete for CPU spoil each other's timings.
GO_TEST := go test -race -p 1 -count=1

.PHONY: build test test-long lint bench demo clean
.NOTPARALLEL:

build:
	@scripts/setup build
	go build -o bin/rdmaprobed \
		-ldflags '$(STAMP).Version=$(VERSION) $(STAMP).Revision=$(REVISION) $(STAMP).Branch=$(BRANCH)' \
		./cmd/rdmaprobed

test:
	@scripts/setup build lab test
	$(GO_TEST) -timeout 14m ./...

test-long:
	@scripts/setup build lab test
	RDMAPROBED_TEST_LONG=1 $(GO_TEST) -timeout 6h ./...

lint:
	@scripts/setup build lint
	@scripts/lint

# BENCH=name runs one benchmark.
bench:
	@scripts/setup build lab test
	go run ./internal/bench $(BENCH)

# Runs until Ctrl-C, or for DEMO_SECONDS. Not `go run`, which fails after Ctrl-C
# however well the program ends.
demo: build
	@scripts/setup lab
	go build -o bin/demo ./internal/demo
	@DEMO_SECONDS='$(DEMO_SECONDS)' exec bin/demo bin/rdmaprobed

clean:
	rm -rf bin
