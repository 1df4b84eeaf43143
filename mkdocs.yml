site_name: bquantal
theme: readthedocs
nav:
  - index.md
  - run-a-test.md
  - confidence.md
  - assays.md
  - files.md
  - covariates.md
  - model-free.md
  - priors.md
  - model-robust.md
  - designs.md
  - robust-design.md
  - staircases.md
  - fixed-assays.md
  - which-design.md
  - studies.md
  - reports.md
  - plots.md
  - command-line.md
  - cache.md
  - gpu-and-clusters.md
  - performance.md
  - methods.md
  - journal.md
  - architecture.md
  - api.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            inherited_members: true
            show_source: false
            merge_init_into_class: true
            docstring_options:
              warnings: false
