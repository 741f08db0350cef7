---
galaxy_info:
  author: The edgefleet.jetson maintainers
  description: Build, prove and switch TensorRT engines on each device
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Ubuntu
      versions: [focal, jammy, noble]
