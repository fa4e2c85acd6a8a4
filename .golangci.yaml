version: "2"
linters:
  default: standard
  enable: [depguard, errorlint, ginkgolinter, gocritic, gocyclo, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    # Imports run one way; see designs/architecture.md.
    depguard:
      rules:
        decisions:
          files: ["**/internal/{keys,marks,inventory,order,pack,plan,blockers}/*.go"]
          deny:
            - {pkg: github.com/karpenter-scaledown/scaledown/internal/controllers, desc: decisions are pure}
            - {pkg: github.com/karpenter-scaledown/scaledown/internal/inventory/fetch, desc: decisions are pure}
            - {pkg: github.com/karpenter-scaledown/scaledown/internal/plugin, desc: decisions are pure}
            - {pkg: github.com/karpenter-scaledown/scaledown/internal/core/view, desc: decisions are pure}
        product:
          files: ["**/internal/**/*.go", "**/pkg/**/*.go", "!**/internal/sim/**/*.go", "!$test"]
          deny:
            - {pkg: github.com/karpenter-scaledown/scaledown/internal/sim, desc: providers must not inherit the simulator}
            - {pkg: github.com/karpenter-scaledown/scaledown/internal/fixture, desc: providers must not inherit test code}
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
