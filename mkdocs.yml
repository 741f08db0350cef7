---
site_name: edgefleet.jetson
strict: true
theme:
  name: material
  font: false  # or each page would ask another server for it
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
plugins: [search]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start here:
      - Overview: index.md
      - tutorial.md
      - first-board.md
      - concepts.md
  - Tasks:
      - tasks/devices.md
      - tasks/models.md
      - tasks/checks.md
      - tasks/int8.md
      - tasks/applications.md
      - tasks/containers.md
      - tasks/releasing.md
      - tasks/health.md
      - tasks/upgrades.md
      - tasks/remote.md
      - tasks/pulling.md
      - tasks/monitoring.md
      - tasks/own-project.md
      - tasks/troubleshooting.md
  - Reference:
      - reference/command.md
      - reference/options.md
      - reference/rollouts.md
      - reference/precision.md
      - reference/tolerances.md
      - reference/recovery.md
      - reference/trust.md
      - reference/limits.md
      - reference/formats.md
      - changelog.md
  - For contributors:
      - contributing/index.md
      - architecture.md
      - contributing/virtual-fleet.md
      - contributing/evidence.md
      - contributing/performance.md
