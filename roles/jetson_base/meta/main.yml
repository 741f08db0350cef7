---
galaxy_info:
  standalone: false
  description: Prepare a freshly flashed Jetson
