---
galaxy_info:
  author: The edgefleet.jetson maintainers
  description: Set a Jetson's power mode and clocks
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Ubuntu
      versions: [focal, jammy, noble]
