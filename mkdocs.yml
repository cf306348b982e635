site_name: canfield-env
site_dir: build/site
strict: true
hooks: [scripts/site_files.py]
theme:
  name: material
  font: false # so that a page loads nothing from elsewhere
  features: [content.code.copy, navigation.sections]
markdown_extensions: [pymdownx.highlight, pymdownx.superfences, { toc: { permalink: true } }]
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, train]
          options:
            filters: ["!^_", "!^(of|checked|labels|track|close_extras|settings|outcomes)$"]
            heading_level: 3
            merge_init_into_class: true
            show_if_no_docstring: true
            show_root_heading: true
            show_source: false
nav:
  - Start: index.md
  - The game:
      - Rules: rules.md
      - Play and replay: play.md
      - Glossary: glossary.md
  - The environment:
      - Environment: environment.md
      - Observations and actions: encodings.md
  - Training:
      - Other trainers: integrations.md
      - Our trainer: training.md
      - The card network: network.md
      - Experiments: research.md
      - Language models: language-models.md
      - Traps: traps.md
  - Measuring:
      - Benchmark: benchmark.md
      - Results: results.md
      - Solver: solver.md
      - Planner: planner.md
      - Suggestions and reviews: review.md
  - Reference:
      - Public API: api.md
      - API reference: reference.md
      - Changelog: CHANGELOG.md
  - Contributing:
      - Start here: CONTRIBUTING.md
      - Architecture: architecture.md
      - How the solver works: proofs.md
