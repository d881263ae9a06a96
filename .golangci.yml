version: "2"
run:
  build-tags: [e2e, matrix]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - lll
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - usestdlibvars
  settings:
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests hold scripts and fixtures in raw strings, where a line break would change the text.
      - linters: [lll]
        path: (^test/|_test\.go$)
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/cpjoin/cpjoin]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
