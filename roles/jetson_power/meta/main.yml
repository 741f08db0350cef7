---
galaxy_info:
  standalone: false
  description: Set a Jetson's power mode and clocks
