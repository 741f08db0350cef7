---
namespace: edgefleet
name: jetson
version: 0.1.0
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
  - models
  - molecule
  - pyproject.toml
  - rebuild_engines.yml
  - report
  - src
  - tests
  - tools
