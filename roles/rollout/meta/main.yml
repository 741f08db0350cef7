---
galaxy_info:
  standalone: false
  description: One host's turn in a rollout
