site_name: bquantal
theme: readthedocs
nav:
  - index.md
  - Walk-throughs:
      - walkthroughs/all-fire.md
      - walkthroughs/v50.md
      - walkthroughs/fatigue-limit.md
      - walkthroughs/lc50.md
      - walkthroughs/detection-limit.md
      - walkthroughs/threshold.md
  - Sequential tests:
      - run-a-test.md
      - confidence.md
      - which-design.md
      - designs.md
      - robust-design.md
      - staircases.md
  - Analysis:
      - files.md
      - assays.md
      - covariates.md
      - model-free.md
      - model-robust.md
      - priors.md
  - Planning:
      - studies.md
      - fixed-assays.md
  - Output:
      - reports.md
      - plots.md
  - Reference:
      - command-line.md
      - performance.md
      - cache.md
      - gpu-and-clusters.md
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
