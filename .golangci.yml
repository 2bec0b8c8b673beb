version: "2"

run:
  tests: true

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errcheck
    - errorlint
    - gochecknoinits
    - gocritic
    - godox
    - govet
    - ineffassign
    - misspell
    - modernize
    - nolintlint
    - revive
    - staticcheck
    - unconvert
    - unparam
    - unused
  settings:
    misspell:
      ignore-rules:
        - transferer
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Unchecked Close, Flush, Remove and printing.
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
