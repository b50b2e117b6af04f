version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
    - wastedassign
  settings:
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
