# The checks of .ci/run but for the tests, from the .venv that `scripts/quickstart.py test` makes.
repos:
  - repo: local
    hooks:
      - id: ruff
        name: ruff
        entry: .venv/bin/ruff check
        language: system
        types: [python]
      - id: ruff-format
        name: ruff-format
        entry: .venv/bin/ruff format --check
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        types: [python]
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
      - id: mkdocs
        name: mkdocs
        entry: python3 scripts/quickstart.py docs
        language: system
        types: [markdown]
        pass_filenames: false
