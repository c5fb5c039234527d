# The hooks run the locked tools, so their results match those of CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: bash -c '"$(scripts/setup lint)" -m ruff check --fix --force-exclude "$@"' --
        language: system
        types_or: [python, jupyter]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: bash -c '"$(scripts/setup lint)" -m ruff format --force-exclude "$@"' --
        language: system
        types_or: [python, jupyter, markdown]
        require_serial: true
      - id: mypy
        name: mypy
        entry: bash -c '"$(scripts/setup lint)" -m mypy src'
        language: system
        files: ^src/
        pass_filenames: false
