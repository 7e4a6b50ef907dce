site_name: sonoloop
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # which would be fetched from elsewhere
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            docstring_options: {warn_missing_types: false}
nav:
  - index.md
  - gallery.md
  - lines.md
  - volumes.md
  - channels.md
  - ventricle.md
  - doppler.md
  - haze.md
  - fovea.md
  - link.md
  - study.md
  - viewer.md
  - formats.md
  - regions.md
  - results.md
  - models.md
  - benchmarks.md
  - reference.md
  - architecture.md
  - contributing.md
