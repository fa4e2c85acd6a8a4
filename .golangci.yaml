version: "2"
linters:
  default: standard
  enable: [errorlint, ginkgolinter, gocritic, gocyclo, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Specs read best with Ginkgo's, Gomega's and the fixtures' names unqualified.
      - path: _test\.go
        text: dot.imports
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
