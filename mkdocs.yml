site_name: diversekit
site_description: Responses that really differ, and the right one among them, for the fewest tokens.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 2}

validation:
  anchors: warn
  omitted_files: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}

nav:
  - Overview: index.md
  - Models:
      - models.md
      - providers.md
      - cost.md
      - batches.md
  - Sample:
      - which-sampler.md
      - samplers.md
      - lists.md
      - large-sets.md
      - distinct.md
      - filters.md
  - Build data sets:
      - grids.md
      - many-prompts.md
      - export.md
      - recipes.md
  - Select:
      - answers.md
      - selection.md
      - judges.md
      - stopping.md
      - cascades.md
      - ddprompt.md
  - Agents:
      - Overview: agents/index.md
      - agents/next-steps.md
      - agents/litellm.md
      - agents/langchain.md
      - agents/pydantic-ai.md
      - agents/mcp.md
      - agents/other.md
  - Experiment:
      - experiments.md
      - tuning.md
      - data.md
      - reports.md
      - metrics.md
      - ray.md
  - Build on it:
      - errors.md
      - tracing.md
      - testing.md
      - extending.md
      - transports.md
  - Benchmarks:
      - Overview: benchmarks/index.md
      - benchmarks/diversity.md
      - benchmarks/solutions.md
      - benchmarks/programs.md
      - benchmarks/lists.md
      - benchmarks/repeats.md
      - benchmarks/reading.md
      - benchmarks/stopping.md
      - benchmarks/judges.md
      - benchmarks/tuning.md
      - benchmarks/races.md
      - benchmarks/cascades.md
      - benchmarks/speed.md
      - benchmarks/many.md
      - benchmarks/tickets.md
      - benchmarks/adapters.md
      - benchmarks/ddprompt.md
      - benchmarks/papers.md
  - Reference:
      - cli.md
      - files.md
      - API:
          - Overview: reference/index.md
          - reference/models.md
          - reference/samplers.md
          - reference/answers.md
          - reference/selection.md
          - reference/ddprompt.md
          - reference/agents.md
          - reference/experiments.md
          - reference/metrics.md
          - reference/errors.md
      - contributing.md
      - changelog.md
