---
galaxy_info:
  author: The edgefleet.jetson maintainers
  description: Verify a device's TensorRT, and install it if asked
  license: GPL-3.0-or-later
  min_ansible_version: "2.18"
  platforms:
    - name: Ubuntu
      versions: [focal, jammy, noble]
