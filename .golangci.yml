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
      # Imports run one way: config ← llm ← session ← agent ← tools ← roster ← host ← cmd. Front ends import only api.
      rules:
        config:
          files: ["**/config/*.go", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh, desc: config is a leaf}
        llm:
          files: ["**/internal/llm/**", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm, github.com/pi-dsh/pi-dsh/internal/leaf]
          deny: &upward
            - {pkg: github.com/pi-dsh/pi-dsh, desc: imports run one way; see docs/architecture.md}
        session:
          files: ["**/internal/session/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm, github.com/pi-dsh/pi-dsh/internal/leaf]
          deny: *upward
        agent:
          files: ["**/internal/agent/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm, github.com/pi-dsh/pi-dsh/internal/session, github.com/pi-dsh/pi-dsh/internal/leaf, github.com/pi-dsh/pi-dsh/internal/api, github.com/pi-dsh/pi-dsh/internal/dotenv]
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
            - {pkg: github.com/pi-dsh/pi-dsh/tools, desc: packs never import each other; the roster passes in what two share}
            - {pkg: github.com/pi-dsh/pi-dsh/internal/roster, desc: the roster builds packs}
        api:
          files: ["${base-path}/internal/api/**", "!$test"]
          list-mode: lax
          allow: [github.com/pi-dsh/pi-dsh/config, github.com/pi-dsh/pi-dsh/internal/llm$, github.com/pi-dsh/pi-dsh/internal/session$, github.com/pi-dsh/pi-dsh/internal/leaf]
          deny: *upward
        project:
          files: ["${base-path}/internal/project/**", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/internal/roster, desc: the roster loads projects}
            - {pkg: github.com/pi-dsh/pi-dsh/tools, desc: a project knows no pack}
        below-host:
          files: ["${base-path}/tools/**", "${base-path}/internal/roster/**", "${base-path}/internal/project/**", "${base-path}/internal/extension/**", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/internal/host, desc: the host runs what the roster builds}
        below-front-ends:
          files: ["${base-path}/tools/**", "${base-path}/internal/roster/**", "${base-path}/internal/project/**", "${base-path}/internal/extension/**", "${base-path}/internal/host/**", "!$test"]
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh/ui, desc: front ends are clients of the API}
            - {pkg: github.com/pi-dsh/pi-dsh/internal/frontend, desc: front ends are clients of the API}
        front-ends:
          files: ["${base-path}/ui/**", "${base-path}/internal/frontend/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/pi-dsh/pi-dsh/config
            - github.com/pi-dsh/pi-dsh/internal/api
            - github.com/pi-dsh/pi-dsh/internal/leaf
            - github.com/pi-dsh/pi-dsh/internal/dotenv
            - github.com/pi-dsh/pi-dsh/internal/frontend/pijson
            - github.com/pi-dsh/pi-dsh/ui/internal
          deny:
            - {pkg: github.com/pi-dsh/pi-dsh, desc: "a front end imports only the API and leaves; see docs/architecture.md"}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
