site_name: robust-priors
strict: true
theme: readthedocs
nav:
  - index.md
  - Guides: [small-table.md, curves.md, outcomes.md, survival.md, updating.md, lasso.md, paired.md, bayesian.md, fmri.md, studies.md]
  - Reference: [mathematics.md, formats.md, api.md, benchmarks.md, architecture.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            inherited_members: true
            show_root_heading: true
            show_source: false
