# GNU General Public License v3.0+ (see COPYING)
"""The failure catalogue: what TensorRT's messages mean, across its versions."""

from __future__ import annotations

from typing import NamedTuple

from .._errors import Cause


class Signature(NamedTuple):
    cause: Cause
    pattern: str
    advice: str
    # What must be in the log too, in a warning or an error.
    after: str = ""
    # Whether a warning counts as well as an error. Most warnings come in builds that succeed, too.
    as_warning: bool = False


_NO_TACTIC = r"could not find any implementation|no (valid )?tactics? (to|for)"
_NO_MEMORY = r"out.?of.?memory|cudaErrorMemoryAllocation|GPU memory .{0,40}could not be allocated"
_NO_PLUGIN = (
    r"plugin not found|IPluginCreator not found|not found in (the )?(plugin )?registry"
    r"|(getPluginCreator|getCreator) could not find|cannot find plugin"
)
_PLUGIN_AT_LOAD = (
    "The engine is sound, but needs a plugin that this program has not loaded. Before it loads the engine, the program "
    "must load the plugin's library (plugins, or trtexec's --staticPlugins), or for TensorRT's own plugins call "
    "initLibNvInferPlugins."
)
_NO_GPU = "CUDA finds no usable GPU. Check that the driver matches the runtime, and a container's --runtime nvidia."
_NO_ONNX = "The ONNX or its external data is missing or damaged. Copy them together, under their own names."
_MORE_WORKSPACE = "Raise workspace_mib. On a command line give a bare number: 2048MiB is 2048 bytes from TensorRT 10."
_BUILDER_FAILED = (
    "TensorRT's builder failed on this model. Try another precision or TensorRT version, or change the export."
)
_LESS_MEMORY = "Stop the desktop and other GPU users, add swap, lower workspace_mib or shrink the max shapes."

# The first match wins, so the specific comes before the general. Patterns ignore case and line breaks,
# and each repeat in them is bounded, so that the time grows no faster than the log.
SIGNATURES = (
    Signature(
        Cause.BAD_OPTION,
        r"unknown option|model missing or format not recognized|invalid (io|tensor)format|invalid datatype"
        r"|unknown tactic source|incompatible load and save|(unknown|negative) memory pool|\[E\] sto[ifd]\b"
        r"|aren't allowed to be enabled together|flags should not be used when|tactic source must be prefixed"
        r"|unknown (sparsity|precisionConstraints|profilingVerbosity)",
        "This trtexec does not accept the command line. Check extra_args against its --help.",
    ),
    Signature(
        Cause.BAD_OPTION,
        r"cannot use precision \w{1,10} for .{0,80}(computes indices|to indices)|INT32 layers? cannot be set",
        "A float type was set on a layer of integers or shapes. Take it out of layer_precisions, or match it with a "
        "pattern, which leaves such layers alone.",
    ),
    Signature(
        Cause.BAD_OPTION,
        r"!config\.getFlag\(BuilderFlag::k(FP16|BF16|INT8|FP8)\)",
        "A strongly typed build takes no precision flag, and up to TensorRT 10.7 the DLA sets one. "
        "Remove strongly_typed or precision: model, or else dla_core.",
    ),
    Signature(
        Cause.BAD_OPTION,
        r"(fp16|bf16|fp8) is not configured in the builder",
        "The ONNX has a type that this build does not enable. Set precision: model.",
    ),
    Signature(
        Cause.GPU_UNAVAILABLE,
        r"NvRmMemInitNvmap failed|NvRm\w{1,40} failed with permission denied",
        "The user may not open the GPU. Add it to the group video and log in again.",
    ),
    Signature(
        Cause.MISSING_LIBRARY,
        r"libnvdla_compiler\S{0,20} cannot open",
        "Install nvidia-l4t-dla-compiler, which TensorRT needs even without a DLA, and run ldconfig.",
    ),
    Signature(
        Cause.MISSING_LIBRARY,
        r"unable to (open|load) library|cannot open shared object|error while loading shared librar"
        r"|could not load (plugin )?library|undefined symbol",
        "A library does not load. Install it, or rebuild the plugin for this TensorRT and CPU, and run ldconfig.",
    ),
    Signature(
        Cause.MISSING_LIBRARY,
        r"could not initialize (cudnn|cublas)|check (cudnn|cublas\w{0,2}) installation"
        r"|(CUDNN|CUBLAS)_STATUS_(NOT_INITIALIZED|(SUBLIBRARY_)?VERSION_MISMATCH)",
        "cuDNN or cuBLAS does not start: it is missing or of another CUDA, or memory is short. Install JetPack's own, "
        "or leave it out with tactic_sources: [-CUDNN, -CUBLAS, -CUBLAS_LT].",
    ),
    Signature(
        Cause.UNSUPPORTED_GPU,
        r"requires? hardware with \w{2,6} support|\b(FP8|FP4|BF16)\b.{0,40}(not supported|unsupported) (on|by) "
        r"(this|the current) (GPU|device|platform|hardware)|BF16 precision requires? .{0,40}Ampere",
        "This GPU lacks a type that the model uses. Of the Jetsons only Thor has FP8 and FP4: quantize to INT8.",
    ),
    Signature(
        Cause.UNSUPPORTED_GPU,
        r"TensorRT-RTX does not support this (compute capability|GPU)",
        "TensorRT-RTX runs on no GPU of this kind, so building again cannot help. Set trt_engines_builder: trtexec.",
    ),
    Signature(
        Cause.UNSUPPORTED_GPU,
        r"engine cannot run on this GPU",
        "The engine was built for other GPUs. Add this one to compute_capabilities, if TensorRT-RTX supports it.",
    ),
    Signature(
        Cause.UNSUPPORTED_GPU,
        r"\bSM ?_?(0x)?\d{2,4}a? is not supported|checkCurrentSMEnabled|unsupported SM\b|no kernel image is available"
        r"|compute capability [\d.]{1,5} is not supported|unsupported (GPU|compute capability)",
        "This build of TensorRT, or of a plugin, has no code for this GPU. On a Jetson use JetPack's own TensorRT, "
        "or a container made for that JetPack: one made for servers may leave Jetson's GPUs out.",
    ),
    Signature(
        Cause.KTM_ASSERTION,
        r"KTM assert",
        "TensorRT 10.16 on Orin fails so on FP16 layers below optimization level 3. Use level 3, or fp32.",
    ),
    Signature(
        Cause.DLA,
        r"cannot create DLA engine|DLA core \d{1,2} (is )?not available",
        "This board or TensorRT version has no such DLA core. Remove dla_core.",
    ),
    Signature(
        Cause.DLA,
        r"DLA.{0,200}fallback (is )?(not (enabled|allowed|set)|disabled)|DLA validation failed",
        "A layer cannot run on the DLA. Set gpu_fallback: true, or remove dla_core.",
        as_warning=True,
    ),
    Signature(
        Cause.DLA,
        r"kDIRECT_IO specified but no conformant",
        "No layer takes these I/O formats as they are, which a DLA loadable needs. Give input_formats and "
        "output_formats that the DLA has, such as fp16:chw16 or int8:chw32, or take --directIO out of extra_args.",
    ),
    Signature(
        Cause.DLA,
        r"submit program to DLA|error code \d{1,2}: (cu)?DLA\b|(nv|cu)dlaUtils\.cpp",
        "The DLA refused the program. Stop its other users, check memory_pools_mib, or make the "
        "model or batch smaller. If it still fails, remove dla_core.",
    ),
    # TensorRT reports these in the words of a damaged engine, though the engine is sound.
    Signature(
        Cause.UNSUPPORTED_OP,
        r"cannot deserialize plugin|serialization assertion (plugin)?creator|pluginV\dRunner\.cpp::[\w:]{0,40}load",
        _PLUGIN_AT_LOAD,
    ),
    Signature(Cause.UNSUPPORTED_OP, _NO_PLUGIN, _PLUGIN_AT_LOAD, after=r"deserializ"),
    Signature(
        Cause.ENGINE_MISMATCH,
        r"deserialize with an empty memory buffer|\(blob\) != nullptr|\(size\) > \(?0",
        "The program read no bytes of the engine. Check its path, and that the file is not empty.",
    ),
    Signature(
        Cause.PROFILE_MISMATCH,
        r"backend has maxBatchSize \d|failed to match config params",
        "DeepStream's batch-size or dimensions are not the engine's. Export the model with a dynamic batch and let "
        "the max of shapes cover batch-size, or lower batch-size.",
    ),
    Signature(
        Cause.PROFILE_MISMATCH,
        r"only supports max- ?batch|max_batch_size.{0,80}(engine|model) (only supports|does not support batching)",
        "Triton's max_batch_size is over the engine's. Export the model with a dynamic batch and let the max of "
        "shapes cover it, or lower max_batch_size; an engine with a fixed batch needs 0.",
    ),
    Signature(
        Cause.PROFILE_MISMATCH,
        r"model configuration specified invalid shape|model expects (the shape of dimension|\d{1,2} dimensions)"
        r"|model tensor configurations are contradicting",
        "The dims in Triton's config.pbtxt lie outside the engine's shapes. Correct them, or widen shapes and rebuild.",
    ),
    Signature(
        Cause.PROFILE_MISMATCH,
        r"unexpected datatype TYPE_|unexpected 'platform' and 'backend' pair",
        "data_type or platform in Triton's config.pbtxt is not the engine's. List that file in files, and run "
        "`edgefleet validate`.",
    ),
    Signature(
        Cause.PROFILE_MISMATCH,
        r"input format specified but network input channels|could not find output (coverage|bbox) layer",
        "nvinfer's config does not fit the model's channels or outputs. List that file in files, and run "
        "`edgefleet validate`.",
    ),
    Signature(
        Cause.ENGINE_MISMATCH,
        r"version tag does not match|expecting library version|magicTag|incompatible device|expecting compute"
        r"|plan file is not compatible|platform specific tag mismatch|serialization assertion"
        r"|plan->header|engine plan file is generated on|magic tag does not match|engine deserialization failed",
        "The engine is from another TensorRT or GPU, or is damaged. Build it again on this device.",
    ),
    Signature(
        Cause.PROFILE_MISMATCH,
        r"does not satisfy any optimization profile|validateInputBindings|static dimension mismatch"
        r"|profile(Min|Max)Dims\.d\[i\]|engineDims\.d\[i\] == dims\.d\[i\]|satisfyProfile"
        r"|exceeds? min ?~ ?max range|is outside the TensorRT optimization profile",
        "Resize the input, or widen shapes and rebuild.",
    ),
    # TensorRT reports these in the words of shapes that do not fit, though no shapes would.
    Signature(
        Cause.UNSUPPORTED_OP,
        r"ConditionalOutputLayer.{0,200}(must have the same shape|equal ranks|same number of dimensions)",
        "The branches of an If give results of different rank or shape. It often comes of a squeeze() on a dynamic "
        "dimension: export with fixed shapes, or fold the constants with onnxslim or Polygraphy.",
    ),
    Signature(
        Cause.UNSUPPORTED_OP,
        r"K exceeds the maximum value allowed|\bk <= (kMAX_TOPK_K|MAX_TOPK_K)",
        "TensorRT's TopK keeps at most 3840 values. Export the model with a lower K.",
    ),
    Signature(
        Cause.UNSUPPORTED_OP,
        r"is a shape tensor and must have type|shape tensor must have (type )?Int32",
        "An input's values decide a shape, and it is no integer. Export it as int32, or as a constant.",
    ),
    Signature(
        Cause.BAD_SHAPES,
        r"static model does not take explicit shapes",
        "The ONNX has no dynamic dimension. Give no shapes.",
    ),
    Signature(
        Cause.BAD_SHAPES,
        r"optimization profile is invalid|error in set dimensions to profile|cannot find input tensor with name"
        r"|must specify only --optShapes|no optimization profile has been defined|k(MIN|OPT|MAX) values for profile"
        r"|for dimension number \d{1,2} in profile|dimensions? (are|is) missing (in|for) profile"
        r"|profile \d{1,3} (is not valid|has min)|is missing dimensions in profile|profile is missing values",
        "Check shapes: the names of the inputs, their fixed dimensions, and min <= opt <= max.",
    ),
    Signature(
        Cause.BAD_SHAPES,
        r"dimension mismatch for tensor|profile has min ?=",
        "The ONNX fixes that dimension at another size. Correct shapes, or export the dimension as dynamic.",
    ),
    Signature(
        Cause.BAD_SHAPES,
        r"dimensions (are )?not compatible for|must be equal for concatenation|must have the same dimensions except"
        r"|dimensions must be conformable|same dimensions or follow broadcast|reshape would change volume"
        r"|reshape wildcard -1 has (no|infinite)|reshaping failed for tensor|dimensions with name .{1,80} must be equal"
        r"|shape constraints|profile .{0,40}not self-consistent",
        "The model cannot compute at these shapes. Check min, opt and max: many models need a height and width "
        "that are multiples of 32, or were exported for one batch size.",
    ),
    Signature(
        Cause.ONNX_UNREADABLE,
        r'has no field named "version"',
        "The ONNX is a Git LFS pointer. Run `git lfs pull`.",
    ),
    Signature(
        Cause.ONNX_UNREADABLE,
        r"input file cannot be found|could not open file|failed to open file|failed to import initializer"
        r"|error parsing text-format|MODEL_DESERIALIZE_FAILED",
        _NO_ONNX,
    ),
    Signature(
        Cause.BAD_QUANTIZATION,
        r"non-?zero zero.point|shiftIsAllZeros|scale coefficients must all be positive|only supports? symmetric",
        "TensorRT needs symmetric Q/DQ nodes with positive scales. Quantize again, and leave the biases alone.",
    ),
    Signature(
        Cause.BAD_QUANTIZATION,
        r"only activation types allowed as input to this layer|input has type Int32 but must have type",
        "A bias is quantized to int32. Quantize again, and leave the biases alone (onnxruntime's QuantizeBias: False).",
        after=r"quantiz",
    ),
    Signature(
        Cause.BAD_QUANTIZATION,
        r"(operator:|node number \d{1,9} \[|op:) ?"
        r"(DynamicQuantize\w{1,10}|(MatMul|Conv)Integer|QLinear\w{1,30})",
        "TensorRT takes only Q/DQ nodes, and no dynamic quantization. Use the float model, or quantize it statically.",
    ),
    Signature(
        Cause.BAD_QUANTIZATION,
        r"calibration failure|getter\(i\) != 0|no scaling factors|int8 is not configured in the builder",
        "INT8 has no scales. Give a real calibration_cache, or export the model with Q/DQ nodes.",
    ),
    Signature(
        Cause.BAD_QUANTIZATION,
        r"assertion memory != nullptr failed|condition: nullPtrAllowed.{0,300}calibrat",
        "TensorRT could not use the calibration cache. trtexec reads only those of EntropyCalibration2.",
    ),
    Signature(
        Cause.UNSUPPORTED_OP,
        r"unsupported (ONNX )?data ?type:? ?\(?UINT8|found unsupported (input|output) type (of )?UINT8"
        r"|legalUINT8|UINT8 .{0,60}only .{0,40}(input|I/O)",
        "TensorRT takes uint8 from 8.5 on, and only as an input or output that is cast at once. "
        "Export the model with a float input, or with a Cast as its first node.",
    ),
    Signature(
        Cause.UNSUPPORTED_OP,
        r"unsupported (ONNX )?data ?type|convertDtype\(",
        "This TensorRT lacks a type that the ONNX uses. Export that tensor as float or int32.",
    ),
    Signature(
        Cause.UNSUPPORTED_OP,
        _NO_PLUGIN + r"|no importer registered|could not find any supported formats",
        "TensorRT lacks an operator, or its plugin lacks the type. Load it with plugins, or change the export.",
    ),
    Signature(
        Cause.UNSUPPORTED_OP,
        r"while parsing node number|invalid node|UNSUPPORTED_NODE|INVALID_NODE",
        "TensorRT cannot import a node. Change the export or its opset, or use a newer TensorRT.",
    ),
    # Python programs print this after any error of the parser, so it comes after those.
    Signature(Cause.ONNX_UNREADABLE, r"failed to parse (the )?onnx model", _NO_ONNX),
    Signature(
        Cause.SAVE_FAILED,
        r"saving engine to file failed|cannot write to FileStreamWriter|cannot open engine file|no space left",
        "The engine could not be written. Check that the directory exists, is writable and has room.",
    ),
    Signature(Cause.OUT_OF_MEMORY, _NO_TACTIC, _LESS_MEMORY, after=_NO_MEMORY),
    Signature(Cause.WORKSPACE_TOO_SMALL, r"due to insufficient workspace", _MORE_WORKSPACE),
    # Tactics are skipped in the same words for lack of free memory, which a larger workspace makes worse.
    Signature(Cause.OUT_OF_MEMORY, _NO_TACTIC, _LESS_MEMORY, after=r"device memory is insufficient"),
    Signature(
        Cause.WORKSPACE_TOO_SMALL,
        _NO_TACTIC,
        _MORE_WORKSPACE,
        after=r"insuff?icient (memory on requested size|workspace)|try increasing the workspace",
    ),
    Signature(
        Cause.OUT_OF_MEMORY,
        _NO_MEMORY + r"|std::bad_alloc|cannot allocate memory|(?-i:\bKilled\b)|\boom.kill",
        _LESS_MEMORY,
    ),
    Signature(Cause.BUILDER_ERROR, r"illegal (memory access|instruction)|misaligned address", _BUILDER_FAILED),
    Signature(Cause.GPU_UNAVAILABLE, r"cuda initialization failure", _NO_GPU, as_warning=True),
    Signature(
        Cause.GPU_UNAVAILABLE,
        r"cuda failure|cannot find any available devices|no cuda-capable device|driver version is insufficient"
        r"|cudaGetDeviceCount failed",
        _NO_GPU,
    ),
    Signature(
        Cause.BUILDER_ERROR, r"unknown embedded device", "The module is newer than this TensorRT. Upgrade TensorRT."
    ),
    Signature(Cause.BUILDER_ERROR, r"isConsistent check failed", _BUILDER_FAILED),
    # Runs that go on to finish print this too.
    Signature(
        Cause.OUT_OF_MEMORY,
        r"NvMapMemAlloc.{0,60}error 12\b",
        "The driver refused GPU memory. Drop the page cache or reboot. " + _LESS_MEMORY,
    ),
    Signature(
        Cause.BUILDER_ERROR,
        _NO_TACTIC + r"|internal error|myelin\w{0,20} ?(exception|error)|error code 1: (myelin|cask)"
        r"|segmentation fault|assertion .{0,300}' failed|core dumped|(?-i:\bAborted\b)",
        _BUILDER_FAILED,
    ),
)
UNKNOWN = Signature(Cause.UNKNOWN, "", "The cause is none that is known. Read the errors, or the whole log.")
WITHOUT_ERRORS = Signature(Cause.UNKNOWN, "", "The log names no cause. Errors go to stderr: keep both streams.")
KILLED = Signature(
    Cause.OUT_OF_MEMORY, "", "The builder was killed, as the kernel does for lack of memory. " + _LESS_MEMORY
)
CRASHED = Signature(Cause.BUILDER_ERROR, "", "The builder crashed. Try optimization level 3 or another precision.")

WARNINGS = {
    "int8_uncalibrated": r"calibrator is not being used",
    "shape_defaulted": r"automatically (overriding|setting) shape to",
    "unstable_timing": r"GPU compute time is unstable",
    "enqueue_bound": r"throughput may be bound by enqueue time",
    "dla_fallback_noise": r"DLA requests all profiles have same",
    "nothing_on_dla": r"no layer in the network can run on DLA",
    "timing_cache_mismatch": r"timing ?cache header mismatch",
    "timing_cache_damaged": r"timing ?cache creation failed",
    "cross_device": r"across different models of devices",
    "tactics_skipped": r"tactic device request|skipping tactic.{0,40}insuff?icient memory",
    "fp16_weights_clipped": r"larger than (the )?largest finite FP16",
    "unknown_device": r"unknown embedded device",
}

# Logged as errors, though the build goes on.
SURVIVABLE = r"timing cache|timingCache( creation|\.cpp)|skipping tactic|tactic device request"
# These close nearly every failure and say nothing of its cause.
CLOSING_LINES = (
    r"engine could not be created from network|building engine failed|engine set ?up failed|empty engine"
    r"|failed to create engine from model|network and config setup failed|parsing model failed"
    r"|--- (begin|end) node ---|assertion engine(Ptr)? != nullptr"
)
