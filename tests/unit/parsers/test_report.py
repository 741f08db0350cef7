"""trtexec_report on synthetic logs: each row of the failure catalogue, in each dress that a log comes in."""

import re
import textwrap

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.edgefleet.jetson.plugins.filter.trtexec_report import trtexec_report
from ansible_collections.edgefleet.jetson.plugins.module_utils._contract.engine import DlaShare
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt import dla
from ansible_collections.edgefleet.jetson.plugins.module_utils._tensorrt.report import read_report

from tests.unit.parsers.shared import SHARED, each_row, needs_shared

RUNNING = "&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=Killed/out_of_memory.onnx"
PASSED, FAILED = RUNNING.replace("RUNNING", "PASSED"), RUNNING.replace("RUNNING", "FAILED")
NO_TACTIC = "[E] Error[10]: Error Code 10: Internal Error (Could not find any implementation for node /a/Conv.)"
SKIPPED = "[W] Skipping tactic 3 due to insufficient memory on requested size of 448 detected for tactic 4."
LOW_MEMORY = "[W] Tactic Device request: 448MB Available: 25MB. Device memory is insufficient to use tactic."
NVMAP = "NvMapMemAllocInternalTagged: 1075072515 error 12"
PLUGIN_AT_LOAD = "[E] Serialization assertion creator failed.Cannot deserialize plugin since it is not registered"
HARMLESS = [
    "[I] errorOnTimingCacheMiss: Disabled",
    "[V] Plugin not found in this namespace, trying the next",
    "[I] No importer registered for op: Foo. Attempting to import as plugin.",
    "[W] DLA requests all profiles have same min, max, and opt value.",
    "[W] Unknown embedded device detected. Using 59656MiB as the allocation cap.",
    "[W] Could not open file model.cache",
    "[W] Unable to load library: libcudnn.so.8",
    "[W] Using an engine plan file across different models of devices is not recommended.",
    "[E] Error Code 4: API Usage Error (Timing cache header mismatch: another build)",
    "[E] Error[9]: Skipping tactic 0x0 due to exception Internal Error in a kernel",
]
CLOSING = ["[E] Engine could not be created from network", "[E] Building engine failed", "[E] Engine set up failed"]
CATALOGUE = [
    ("bad_option", "[E] Unknown option: --workspace 4096"),
    ("bad_option", "[E] Unknown option: --errorOnTimingCacheMiss"),
    ("bad_option", "[E] Invalid TensorFormat fp16:chw"),
    ("bad_shapes", "[E] Static model does not take explicit shapes since the model fixes them"),
    ("bad_shapes", "[E] Required optimization profile is invalid"),
    ("bad_shapes", '[E] Cannot find input tensor with name "image" in the network inputs!'),
    ("bad_shapes", "[E] Error Code 4: Internal Error (kOPT values for profile 0 violate shape constraints)"),
    ("profile_mismatch", "[E] Set dimension [1,3,9,9] for tensor x does not satisfy any optimization profiles."),
    ("profile_mismatch", "[E] 3: [executionContext.cpp::validateInputBindings::2083] Error Code 3"),
    ("profile_mismatch", "[E] Static dimension mismatch while setting input shape."),
    ("engine_mismatch", "[E] Error Code 1: Serialization (Version tag does not match. Current Version: 236)"),
    ("engine_mismatch", "[E] The plan is not for this TensorRT, expecting library version 10.3.0.30 got 10.4.0.26"),
    ("engine_mismatch", "[E] Error Code 1: Internal Error (header.magicTag == kEXPECTED_MAGIC_TAG failed.)"),
    ("engine_mismatch", "[E] Built on an incompatible device, expecting compute 8.7 got compute 8.6"),
    ("unsupported_op", "[E] While parsing node number 3 [Foo]:", '[6] creator && "Plugin not found, is it loaded?"'),
    ("unsupported_op", "[E] Error Code 1: Serialization (IPluginCreator not found in Plugin Registry)"),
    ("unsupported_op", "[E] Error Code 9: Internal Error (/p: could not find any supported formats)"),
    ("unsupported_op", "[E] [6] Invalid Node - Pad_1", "RuntimeError: Failed to parse the ONNX model"),
    ("onnx_unreadable", '[libprotobuf ERROR] Message type "onnx.ModelProto" has no field named "version".'),
    ("onnx_unreadable", "[E] Input file cannot be found, or is not a regular file: m.onnx"),
    ("onnx_unreadable", "[E] Failed to open file: m.data", "[E] UNSUPPORTED_NODE: Failed to import initializer"),
    ("onnx_unreadable", "[E] Failed to parse ONNX model from file: m.onnx"),
    ("bad_quantization", "[E] While parsing node number 1 [QuantizeLinear]:", "[E] Non-zero zero point is refused"),
    ("bad_quantization", "[E] INVALID_NODE: Scale coefficients must all be positive"),
    ("bad_quantization", "[E] Error Code 4: Internal Error (Calibration failure occurred with no scaling factors)"),
    ("bad_quantization", "[E] Error Code 2: Internal Error (Assertion getter(i) != 0 failed.)"),
    ("workspace_too_small", SKIPPED, NO_TACTIC),
    ("workspace_too_small", SKIPPED.replace("insufficient", "insuficient"), NO_TACTIC),
    ("workspace_too_small", NO_TACTIC.replace("/a/Conv", "/a/Conv + " * 400 + "due to insufficient workspace")),
    ("out_of_memory", LOW_MEMORY, SKIPPED, NO_TACTIC),
    ("out_of_memory", "[W] Error Code 1: Cuda Runtime (out of memory)", SKIPPED, NO_TACTIC),
    ("out_of_memory", "[E] Cuda failure: out of memory"),
    ("out_of_memory", "terminate called after throwing", "  what():  std::bad_alloc", "Aborted (core dumped)"),
    ("out_of_memory", LOW_MEMORY, "build.sh: line 3:  4242 Killed                  trtexec --onnx=m.onnx"),
    ("out_of_memory", NVMAP),
    ("ktm_assertion", LOW_MEMORY, NVMAP, "[E] Error[1]: Unexpected exception KTM assertion failure:"),
    ("builder_error", NO_TACTIC),
    ("builder_error", "[W] Skipping tactic 0x1 due to exception Cuda Runtime (out of memory)", "Segmentation fault"),
    ("builder_error", NVMAP, "[E] Error Code 2: Internal Error (Cask convolution isConsistent check failed.)"),
    ("builder_error", "[E] Assertion upperBound != 0 failed. Unknown embedded device detected."),
    ("builder_error", "[E] Cuda failure: an illegal memory access was encountered"),
    ("gpu_unavailable", "NvRmMemInitNvmap failed with Permission denied", "Segmentation fault (core dumped)"),
    ("gpu_unavailable", "Cuda failure: CUDA driver version is insufficient for CUDA runtime version"),
    ("gpu_unavailable", "[W] CUDA initialization failure with error: 35", "[E] Builder creation failed"),
    ("gpu_unavailable", "[E] Cannot find any available devices (GPUs)!"),
    ("missing_library", "trtexec: libnvdla_compiler.so: cannot open shared object file"),
    ("missing_library", "[E] Internal Error (Unable to load library: libnvinfer_builder_resource_sm86.so.10)"),
    ("missing_library", "[E] Could not load plugin library: p.so", "[E] Plugin not found"),
    ("dla", "[E] Cannot create DLA engine, 1 not available"),
    ("dla", "[E] Internal Error (Layer /a/Pow is not supported on DLA but GPU fallback is not enabled.)"),
    ("save_failed", SKIPPED, "[E] Saving engine to file failed."),
    ("save_failed", "[E] Assertion failure: Cannot write to FileStreamWriter"),
    ("bad_shapes", "[E] API Usage Error (Dimension mismatch for tensor x and profile 0. At dimension axis 0, ...)"),
    ("bad_shapes", "[E] Error Code 4: Internal Error (Concat_7: dimensions not compatible for concatenation)"),
    ("bad_shapes", "[E] Error Code 4: Internal Error (/Reshape: reshape would change volume)"),
    ("bad_shapes", "[E] While parsing node number 3 [Add]:", "[E] /Add: broadcast dimensions must be conformable"),
    ("unsupported_op", PLUGIN_AT_LOAD, "[E] Error Code 4: Internal Error (Engine deserialization failed.)"),
    ("unsupported_op", "Unsupported ONNX data type: UINT8 (2)"),
    (
        "profile_mismatch",
        "[W] Backend has maxBatchSize 4 whereas 8 has been requested",
        "ERROR: failed to match config params",
    ),
    ("profile_mismatch", "[E] specified max-batch 8 but the engine only supports max-batch 1"),
    ("engine_mismatch", "[E] Cannot deserialize with an empty memory buffer.", "Segmentation fault (core dumped)"),
    (
        "unsupported_gpu",
        "[E] Error Code 9: API Usage Error (Target GPU SM 72 is not supported by this TensorRT release.)",
    ),
    ("unsupported_gpu", "[E] Cuda Runtime (no kernel image is available for execution on the device)"),
    ("unsupported_gpu", "[E] API Usage Error (The engine cannot run on this GPU, which has compute capability 7.5.)"),
    ("dla", "[E] Internal Error (BuilderFlag::kDIRECT_IO specified but no conformant implementation exists)"),
    ("dla", "[E] Error Code 1: DLA (Failure to submit program to DLA engine.)"),
    ("bad_quantization", "[E] Error Code 2: Internal Error (Assertion memory != nullptr failed.)"),
    (
        "bad_quantization",
        '[E] While parsing node number 3 [DequantizeLinear -> "bias"]:',
        "[E] Invalid Node - bias_DequantizeLinear: only activation types allowed as input to this layer.",
    ),
    ("bad_quantization", "[E] IDequantizeLayer b: input has type Int32 but must have type FP8, Int4 or Int8"),
    ("bad_quantization", "[E] In node 0 with name: q and operator: DynamicQuantizeLinear (check): UNSUPPORTED_NODE"),
    ("unsupported_gpu", "[E] Internal Error (Networks with FP8 Q/DQ layers require hardware with FP8 support.)"),
    ("bad_option", "[E] Internal Error (/a/Shape: cannot use precision Half for layer that computes indices)"),
    ("bad_option", "[E] cannot use precision Float for IIdentityLayer that converts from booleans to indices"),
    ("bad_option", "[E] Parameter check failed, condition: !config.getFlag(BuilderFlag::kFP16). )"),
    ("unsupported_op", "[E] If_5_OutputLayer: IIfConditionalOutputLayer inputs must have the same shape."),
    ("unsupported_op", "[E] API Usage Error (IConditionalOutputLayer y: Must have inputs with equal ranks when a"),
    ("unsupported_op", "[E] API Usage Error (ITopKLayer a: K exceeds the maximum value allowed (3840).)"),
    ("unsupported_op", "[E] API Usage Error (Network input s is a shape tensor and must have type Int32 or Int64."),
    ("missing_library", "[E] Error Code 1: Cudnn (Could not initialize cudnn, please check cudnn installation.)"),
    ("missing_library", "[E] Error Code 1: Cublas (Could not initialize cublas. Please check CUDA installation.)"),
    ("profile_mismatch", "[E] unexpected datatype TYPE_INT64 for inference input 'ids', expecting TYPE_INT32"),
    ("profile_mismatch", "[E] RGB/BGR input format specified but network input channels is not 3"),
    ("unknown", SKIPPED, "[E] Something that no release has said yet"),
]


def stamped(line):
    return f"[01/31/2026-23:59:59] {line}" if line[2:3] == "]" else line


def as_words(line):
    words = {"E": "ERROR", "W": "WARNING", "I": "INFO", "V": "VERBOSE"}
    return f"[TensorRT] {words[line[1]]}:{line[3:]}" if line[2:3] == "]" and line[1] in words else line


DRESSES = {
    "trtexec": lambda lines: "\n".join(map(stamped, lines)),
    "python": lambda lines: "\n".join(f"[TRT] {line}" if line[2:3] == "]" else line for line in lines),
    "words": lambda lines: "\n".join(map(as_words, lines)),
    "terminal": lambda lines: "\ufeff" + "".join(f"\x1b[1;31m{stamped(line)}\x1b[0m\x1b[K\r\n" for line in lines),
    "wrapped": lambda lines: "\n".join(
        line
        if line[:3] in ("&&&", "[I]", "[V]")
        else textwrap.fill(line, 48, subsequent_indent=" " * 22, break_long_words=False)
        for line in lines
    ),
    "ros": lambda lines: "\n".join(f"[detector-9] {stamped(line)}" for line in lines),
    "compose": lambda lines: "\n".join(f"app-1  | {line}" for line in lines),
    "list": list,
}


@pytest.mark.parametrize("dress", DRESSES)
def test_catalogue(dress):
    for cause, *lines in CATALOGUE:
        report = trtexec_report(DRESSES[dress]([RUNNING, *HARMLESS, *lines, *CLOSING, FAILED]))
        assert (report["passed"], report["cause"]) == (False, cause), lines
        assert report["advice"] and report["errors"]


@each_row("cases/logs/index.tsv")
def test_reported_logs(row):
    assert trtexec_report((SHARED / "cases/logs" / row["file"]).read_text())["cause"] == row["cause"]


@each_row("cases/open/logs/index.tsv")
def test_more_reported_logs(row):
    assert trtexec_report((SHARED / "cases/open/logs" / row["file"]).read_text())["cause"] == row["cause"]


def test_both_streams_are_asked_for_only_where_one_may_be_missing():
    assert "keep both streams" in trtexec_report([RUNNING, FAILED])["advice"]
    assert "streams" not in trtexec_report([RUNNING, "[E] Something new", FAILED])["advice"]
    assert "streams" not in read_report(f"{RUNNING}\n{FAILED}", 1).advice


@needs_shared
def test_the_layers_on_the_dla_are_counted_where_a_log_lists_them():
    logs = SHARED / "captures/trtexec/pass"
    listing = (logs / "8.5.10-orin-build-best-verbose.log").read_text()
    assert dla.read_share(listing) == DlaShare(0, len(re.findall(r"\[I\] \[TRT\] \[GpuLayer\]", listing)))
    assert dla.read_share((logs / "10.3.0-orinnano-build-fp16.log").read_text()) is None


def test_a_plugin_that_is_missing_at_load_needs_no_new_build():
    report = trtexec_report(
        [RUNNING, "[E] getPluginCreator could not find plugin: Warp version: 1", PLUGIN_AT_LOAD, PASSED]
    )
    assert report["passed"] is False
    assert report["advice"].startswith("The plugin is Warp. The engine is sound")


def test_an_excerpt_with_no_verdict_is_enough():
    assert [trtexec_report(lines)["cause"] for _, *lines in CATALOGUE] == [cause for cause, *_ in CATALOGUE]


@pytest.mark.parametrize("dress", DRESSES)
@pytest.mark.parametrize(("ending", "passed"), [([PASSED, "plugin destroyed"], True), ([], None)])
def test_warnings_are_no_failure(dress, ending, passed):
    report = trtexec_report(DRESSES[dress](["== a container's banner ==", RUNNING, *HARMLESS, LOW_MEMORY, *ending]))
    assert (report["passed"], report["cause"], report["errors"], report["version"]) == (passed, None, [], "10.3.0")
    assert {"timing_cache_mismatch", "cross_device", "tactics_skipped", "unknown_device"} < set(report["warnings"])


@pytest.mark.parametrize(
    ("lines", "rc", "passed", "cause"),
    [
        ([RUNNING], -9, False, "out_of_memory"),
        ([RUNNING], 137, False, "out_of_memory"),
        ([RUNNING, SKIPPED], 139, False, "builder_error"),
        ([RUNNING, FAILED], None, False, "unknown"),
        ([RUNNING, PASSED, RUNNING], None, None, None),
        ([RUNNING, NVMAP, PASSED], 0, True, None),
        ([RUNNING, "[E] Engine deserialization failed", PASSED], 0, False, "engine_mismatch"),
        (["[E] Serialization assertion magicTag failed", "[E] TimingCache creation failed", PASSED], 0, True, None),
        (["[I] Created engine with size: 0 MiB", PASSED], 0, False, "unknown"),
        (["[I] Created engine with size: 0.003 MiB", PASSED], 0, True, None),
        (['[E] Assertion failure: false && "Attempting to access an empty engine!"'], None, False, "unknown"),
        (["".join(map(stamped, [SKIPPED, NO_TACTIC, *CLOSING]))], None, False, "workspace_too_small"),
        (["[E] Unheard of", 'name: "Killed"', 'doc_string: "out of memory"'], 1, False, "unknown"),
        ([], None, None, None),
    ],
)
def test_endings(lines, rc, passed, cause):
    report = trtexec_report(lines, rc)
    assert (report["passed"], report["cause"]) == (passed, cause)


@pytest.mark.parametrize(
    ("log", "told"),
    [
        (
            "[E] Set dimension [1,3,9,9] for tensor x:0 does not satisfy any optimization profiles. Valid range\n"
            "    for profile 0: [1,3,2,2]..[4,3,8,8].",
            "The run asked for x:0:1x3x9x9, but the engine takes 1x3x2x2 to 4x3x8x8. ",
        ),
        (
            "[E] Supplied binding dimension [1,3,9,9] for bindings[0] exceed min ~ max range at index 2, "
            "maximum dimension in profile is 8, minimum dimension in profile is 2, but supplied dimension is 9.",
            "The run asked for 1x3x9x9, but the engine takes 2 to 8 in dimension 2. ",
        ),
        (
            "[E] Static dimension mismatch while setting input shape for x. Set dimensions are [1,9].\n"
            "Expected dimensions are [-1,8].",
            "The run asked for x:1x9, but the engine takes -1x8. ",
        ),
        (f"[E] Static dimension mismatch\n{FAILED} --shapes=x:2x8", "The run asked for x:2x8. "),
        ("[E] In node 3 with name: /a/Foo and operator: Foo (import): UNSUPPORTED_NODE", "The node is /a/Foo (Foo). "),
        ('[E] While parsing node number 3 [Pad -> "y"]:\nname: "Pad_3"\nop_type: "Pad"', "The node is Pad_3 (Pad). "),
        ('[E] While parsing node number 3 [Pad -> "y"]:', "The node is y (Pad). "),
    ],
)
def test_advice_names_the_thing(log, told):
    assert trtexec_report(log)["advice"].startswith(told)


def test_figures():
    lines = [
        "[I] SMs: 8",
        "[I] Engine built in 38.5 sec.",
        "[I] Created engine with size: 22.25 MiB",
        "[I] Loaded engine size: 22 MiB",
        "[I] Throughput: 1.2e+03 qps",
        "[I] Latency: min = 1 ms, max = 3 ms, mean = 2 ms, median = 2.1 ms, percentile(95%) = 2.5 ms",
        "[I] End-to-End Host Latency: min = 7 ms, max = 9 ms, mean = 8 ms",
        "[I] H2D Latency: min = 0.1 ms, max = 0.3 ms, mean = 0.2 ms, percentile(95%) = 0.25 ms",
        "[I] GPU Compute Time: min = 0.5 ms, max = 0.9 ms, mean = 0.75 ms",
        "[V] Throughput: the observed throughput",
    ]
    found = {name: value for name, value in trtexec_report(list(map(stamped, lines))).items() if value}
    assert found == {
        "sm_count": 8,
        "build_seconds": 38.5,
        "engine_mib": 22.25,
        "loaded_engine_mib": 22,
        "throughput_qps": 1200,
        "latency_mean_ms": 2,
        "latency_p95_ms": 2.5,
        "gpu_mean_ms": 0.75,
    }


def test_error_lines_keep_both_ends():
    errors = trtexec_report([f"[E] problem {number}" for number in range(100)] + CLOSING)["errors"]
    assert (len(errors), errors[0], errors[-1]) == (12, "[E] problem 0", "[E] problem 99")


@pytest.mark.parametrize(("log", "rc"), [(None, None), ({"stdout": ""}, None), ("", "one")])
def test_what_is_no_log_is_refused(log, rc):
    with pytest.raises(AnsibleFilterError, match="text of a log"):
        trtexec_report(log, rc)
