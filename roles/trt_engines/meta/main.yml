---
galaxy_info:
  standalone: false
  description: Build, prove and switch TensorRT engines on each device
