"""The performance summary. Its figures are made up: they follow the input's size, the precision and the GPU's clock."""

from __future__ import annotations

from typing import Any

from .. import state
from .console import info
from .options import Options

SPEED = {"bf16": 2, "fp32": 1, "fp16": 2, "int8": 3}
MOST_QUERIES = 200


def _trace(compute_ms: float, transfer_ms: float, count: int) -> list[dict[str, float]]:
    trace, now = [], 0.0
    for query in range(count):
        compute = compute_ms * (1 + (query * 7 % 10) / 1000)
        spans = {"Enq": (now, now + 0.02), "H2d": (now, now + transfer_ms)}
        spans["Compute"] = (spans["H2d"][1], spans["H2d"][1] + compute)
        spans["D2h"] = (spans["Compute"][1], spans["Compute"][1] + transfer_ms)
        row = {
            f"{edge}{name}Ms": at
            for name, span in spans.items()
            for edge, at in zip(("start", "end"), span, strict=False)
        }
        row.update(h2dMs=transfer_ms, computeMs=compute, d2hMs=transfer_ms, latencyMs=compute + 2 * transfer_ms)
        trace.append({key: float(f"{value:g}") for key, value in row.items()})
        now += compute
    return trace


def _statistics(label: str, values: list[float], options: Options) -> str:
    values = sorted(values)
    figures = {"min": values[0], "max": values[-1], "mean": sum(values) / len(values)}
    figures["median"] = values[len(values) // 2]
    for percent in options.percentiles:
        figures[f"percentile({percent:g}%)"] = values[min(len(values) - 1, int(len(values) * percent / 100))]
    return f"{label}: " + ", ".join(f"{name} = {value:g} ms" for name, value in figures.items())


def report(stamp: dict[str, Any], elements: int, options: Options) -> list[dict[str, float]]:
    """Print the summary, and return one row for each query."""
    gigahertz = int(state.read(f"/sys/class/devfreq/{state.profile().board.soc.devfreq[0]}/max_freq")) / 1e9
    compute = (0.5 + elements / 400_000) / SPEED[stamp["precision"]] / gigahertz
    compute *= 1 if state.fault("gpu-busy") is None else 3
    count = max(
        1, options.integer("--iterations", 10), min(MOST_QUERIES, int(options.real("--duration", 3) * 1000 / compute))
    )
    trace = _trace(compute, (0.005 + elements / 8e6) * options.transfers, count)
    seconds, warm_up = trace[-1]["endD2hMs"] / 1000, options.real("--warmUp", 200)
    profiled = "--dumpProfile" in options or "--exportProfile" in options
    if profiled and options.version < (11,) and "--separateProfileRun" not in options:
        info(
            "The e2e network timing is not reported since it is inaccurate due to the extra synchronizations when "
            "the profiler is enabled."
        )
        return trace
    columns = {"Latency": "latencyMs", "H2D Latency": "h2dMs", "GPU Compute Time": "computeMs", "D2H Latency": "d2hMs"}
    lines = [_statistics(label, [row[key] for row in trace], options) for label, key in columns.items()]
    lines.insert(1, _statistics("Enqueue Time", [0.02], options))
    info(
        f"Warmup completed {int(warm_up / compute)} queries over {warm_up:g} ms",
        f"Timing trace has {count} queries over {seconds:g} s",
        "",
        "=== Performance summary ===",
        f"Throughput: {count / seconds:g} qps",
        *lines,
        f"Total Host Walltime: {seconds:g} s",
        f"Total GPU Compute Time: {sum(row['computeMs'] for row in trace) / 1000:g} s",
        "Explanations of the performance metrics are printed in the verbose logs.",
        "",
    )
    return trace
