---
namespace: edgefleet
name: jetson
# The wheel takes its version from this line too.
version: 0.2.0
readme: README.md
authors:
  - The edgefleet.jetson maintainers
description: Build, check and roll out TensorRT engines on fleets of NVIDIA Jetsons
license:
  - GPL-3.0-or-later
tags: [linux, infrastructure, nvidia, jetson, tensorrt]
build_ignore:
  - ".*"
  - "*.egg-info"
  - "*.onnx"
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - benchmarks
  - build
  - collections
  - diagnostics
  - dist
  - inventory
  - mkdocs.yml
  - models
  - molecule
  - pyproject.toml
  - rebuild_engines.yml
  - report
  - site
  - src
  - tests
  - tools
