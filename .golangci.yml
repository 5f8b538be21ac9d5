version: "2"

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, usetesting, wastedassign]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    usetesting:
      os-mkdir-temp: false
    depguard:
      # Imports run one way: config ← llm ← session ← agent ← tools ← app ← front ends ← cmd.
      rules:
        config:
          files: ["**/config/*.go", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh, desc: config is a leaf}
        llm:
          files: ["**/internal/llm/**", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm, github.com/pi-dsh/pi-dsh/internal/leaf, github.com/pi-dsh/pi-dsh/internal/api]
          deny: &upward
            - {pkg: github.com/pi-dsh/pi-dsh, desc: imports run one way; see docs/architecture.md}
        session:
          files: ["**/internal/session/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm, github.com/pi-dsh/pi-dsh/internal/leaf, github.com/pi-dsh/pi-dsh/internal/api]
          deny: *upward
        agent:
          files: ["**/internal/agent/**", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm, github.com/pi-dsh/pi-dsh/internal/session, github.com/pi-dsh/pi-dsh/internal/leaf, github.com/pi-dsh/pi-dsh/internal/api]
          deny: *upward
        engines:
          files: ["${base-path}/jobs/**", "${base-path}/terminals/**", "${base-path}/subagents/**", "${base-path}/schedule/**", "${base-path}/sandbox/**", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/internal/agent, desc: engines know nothing of tools}
            - {pkg: github.com/pi-dsh/pi-dsh/internal/roster, desc: engines know nothing of the roster}
            - {pkg: github.com/pi-dsh/pi-dsh/tools, desc: engines know nothing of tools}
            - {pkg: github.com/pi-dsh/pi-dsh/ui, desc: engines know nothing of screens}
        packs:
          files: ["${base-path}/tools/**", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/tools/internal]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/tools, desc: packs never import each other; app passes in what two share}
            - {pkg: github.com/pi-dsh/pi-dsh/internal/roster, desc: app builds packs}
            - {pkg: github.com/pi-dsh/pi-dsh/ui, desc: packs show widgets as data}
        app:
          files: ["**/internal/roster/**", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/ui, desc: front ends hold the app}
            - {pkg: github.com/pi-dsh/pi-dsh/internal/frontend/headless, desc: front ends hold the app}
            - {pkg: github.com/pi-dsh/pi-dsh/internal/frontend/acp, desc: front ends hold the app}
        ui:
          files: ["${base-path}/ui/**", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/tools, desc: the TUI knows no pack by name}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
