version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
    # Imports run one way. Each layer is denied those above it.
    depguard:
      rules:
        no-test-rigs:
          files: ["!$test", "!**/internal/testkit/**", "!${base-path}/test/**", "!${base-path}/tools/**"]
          deny: [{pkg: github.com/rdmaprobed/rdmaprobed/internal/testkit, desc: test rigs stay out of the daemon}]
        below-front:
          files:
            - "!$test"
            - "${base-path}/{internal/triage,internal/mesh,internal/store,internal/health,internal/host,internal/plan,internal/control,internal/api,internal/config,exporter,probe,internal/transport,cm,verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/web, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/view, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/doctor, desc: it is in a higher layer}
        below-engines:
          files:
            - "!$test"
            - "${base-path}/{internal/store,internal/health,internal/host,internal/plan,internal/control,internal/api,internal/config,exporter,probe,internal/transport,cm,verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/triage, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/mesh, desc: it is in a higher layer}
        below-parts:
          files:
            - "!$test"
            - "${base-path}/{internal/api,internal/config,exporter,probe,internal/transport,cm,verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/health, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/store, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/host, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/plan, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/control, desc: it is in a higher layer}
        below-types:
          files:
            - "!$test"
            - "${base-path}/{exporter,probe,internal/transport,cm,verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/api, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/config, desc: it is in a higher layer}
        below-public:
          files:
            - "!$test"
            - "${base-path}/{internal/transport,cm,verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/exporter, desc: it is in a higher layer}
            - {pkg: github.com/rdmaprobed/rdmaprobed/probe, desc: it is in a higher layer}
        below-transports:
          files:
            - "!$test"
            - "${base-path}/{cm,verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/transport, desc: it is in a higher layer}
        below-cm:
          files:
            - "!$test"
            - "${base-path}/{verbs,internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/cm$, desc: it is in a higher layer}
        below-verbs:
          files:
            - "!$test"
            - "${base-path}/{internal/text,internal/sys}/**"
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/verbs, desc: it is in a higher layer}
        exporter-alone:
          files: ["!$test", "${base-path}/exporter/**"]
          deny: [{pkg: github.com/rdmaprobed/rdmaprobed/internal, desc: the exporter knows only of probe results}]
        probe-without-metrics:
          files: ["!$test", "${base-path}/probe/**"]
          deny: [{pkg: github.com/rdmaprobed/rdmaprobed/exporter, desc: it is fed probe's results}]
        pure:
          files: ["!$test", "${base-path}/internal/{plan,triage}/**"]
          deny:
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/transport, desc: it must not touch a device}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/host, desc: it must not touch the host}
            - {pkg: github.com/rdmaprobed/rdmaprobed/internal/mesh, desc: it must not touch the network}
    gocritic:
      # These two fire on the code that cgo generates around a call.
      disabled-checks: [dupSubExpr, underef]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Unchecked Close, Flush, os.Remove and printing.
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
