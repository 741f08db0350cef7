# GNU General Public License v3.0+ (see COPYING)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  models:
    description: The models to build engines from. A live engine that is not listed stays.
    type: list
    elements: dict
    default: []
    suboptions:
      name:
        description: The engine is C(<root>/current/<name>.engine). Up to 100 letters, digits, C(_), C(.) and C(-).
        type: str
        required: true
      version:
        description:
          - Your label, in quotes, of up to 64 characters. By default, the start of the ONNX's digest.
          - Plans, facts, the history and C(rollback --to) use it. Changing it builds nothing.
        type: str
        version_added: 0.2.0
      interface:
        description:
          - Raise it to say that the application expects other inputs or outputs. It is 1 at first, and builds nothing.
          - Otherwise a version is refused that removes or renames an input or output of the live one, adds an input,
            or changes a type, a rank or a fixed dimension. A new output is fine, and so is going back.
        type: int
        version_added: 0.2.0
      state:
        description: Only V(absent) removes an engine.
        type: str
        choices: [present, absent]
        default: present
      onnx:
        description:
          - The ONNX file on the controller. Its external data is found beside it and sent along.
          - Or its address, such as C(s3://BUCKET/model.onnx) or C(hf://ORG/REPO@REVISION/model.onnx), with C(sha256).
            The controller fetches it with its own credentials.
        type: str
      url:
        description:
          - Instead of C(onnx), an HTTP or HTTPS address from which each device downloads the model itself.
          - It may have C(user:password@) or a signed query. Neither reaches a log or the facts.
        type: str
      url_headers:
        description: Headers for the download, such as C(Authorization). A redirect to another server gets none.
        type: dict
      sha256:
        description: The digest of the ONNX. Required with an address.
        type: str
      precision:
        description:
          - V(model) is strongly typed, as the ONNX says. V(int8) needs C(quantize), Q/DQ nodes or
            C(calibration_cache).
          - Where the builder has no FP16 flag (TensorRT 11, TensorRT-RTX), V(fp16) converts the ONNX on the controller.
          - V(bf16) needs TensorRT 10. Where the builder has no flag for it, the ONNX must be in BF16 itself.
        type: str
        choices: [fp32, fp16, bf16, int8, model]
        default: fp32
      allow_fp16:
        description: With V(int8), let the layers that are not INT8 run in FP16.
        type: bool
        default: false
      strongly_typed:
        description: Take every type from the ONNX, on TensorRT 10 as 11 always does.
        type: bool
        default: false
      shapes:
        description:
          - By input name, one shape or C({min, opt, max}); C(min) and C(max) default to C(opt).
          - A shape is C(1x3x640x640) or C([1, 3, 640, 640]). Every dynamic input needs one.
          - For an input whose values are a size (a shape tensor), give those values.
        type: dict
      profiles:
        description: Instead of C(shapes), a list of them, one for each optimization profile. Needs TensorRT 10.
        type: list
        elements: dict
      workspace_mib:
        description: The builder's scratch memory. By default 2048, or a quarter of the RAM if that is less.
        type: int
      memory_pools_mib:
        description: The DLA's memory pools, in MiB. Left out with a warning before TensorRT 8.5.
        type: dict
        version_added: 0.2.0
        suboptions:
          dla_sram:
            description: The fast memory within the DLA. It must be a power of two, such as 0.5 or 1.
            type: float
          dla_local_dram:
            description: For the tensors between the DLA's layers.
            type: float
          dla_global_dram:
            description: For the DLA's weights.
            type: float
      optimization_level:
        description: From 0 to 5; TensorRT's default is 3. Left out with a warning before 8.6.
        type: int
      max_aux_streams:
        description: The number of auxiliary streams. Left out with a warning before 8.6.
        type: int
      tf32:
        description: Whether FP32 layers may use TF32.
        type: bool
        default: true
      sparsity:
        description: Structured sparsity. V(force) rewrites the weights, and so the answers.
        type: str
        choices: [disable, enable, force]
        default: disable
      layer_precisions:
        description:
          - By node name, V(fp32), V(fp16), V(bf16), V(int32) or V(int8). Any number of C(*) are matched against the
            ONNX; the more exact pattern wins. A pattern leaves alone the nodes that give integers or shapes.
          - Or just V(auto), which keeps in FP32 the layers that overflow or underflow FP16 on the check's inputs.
          - When the ONNX is converted to FP16, the V(fp32) nodes stay FP32.
        type: raw
      layer_precisions_file:
        description: A file of C(name:type) entries, split by commas or lines. C(layer_precisions) wins over it.
        type: str
      precision_constraints:
        description: Whether the builder must follow C(layer_precisions), or may.
        type: str
        choices: [obey, prefer]
        default: obey
      calibration_cache:
        description: An INT8 cache of C(EntropyCalibration2), on the controller. TensorRT 11 and TensorRT-RTX take none.
        type: str
      quantize:
        description:
          - With V(int8), the controller makes the Q/DQ model from the float one. Any other precision leaves it unused.
          - It is scored on C(check.samples), or else on a part of these samples that is held out.
        type: dict
        version_added: 0.2.0
        suboptions:
          samples:
            description: To calibrate on, given as C(check.samples) are. Changing them builds again.
            type: raw
      dla_core:
        description: Build for this DLA core, at one fixed shape. V(false) in an override or a fallback means the GPU.
        type: raw
      gpu_fallback:
        description: Let the layers that the DLA cannot run go to the GPU.
        type: bool
        default: true
      input_formats:
        description: C(type:format) or C(format), such as V(fp16:chw), for each input in order, or one for all.
        type: list
        elements: str
      output_formats:
        description: As C(input_formats), for the outputs.
        type: list
        elements: str
      tactic_sources:
        description: Sources to add or take away, such as V(-CUDNN) or V(+CUBLAS).
        type: list
        elements: str
      profiling_verbosity:
        description: How much the engine keeps about its layers.
        type: str
        choices: [layer_names_only, detailed, none]
      plugins:
        description: Plugin libraries on the controller, built for the device's CPU. They are sent along.
        type: list
        elements: str
      device_plugins:
        description: Plugin libraries that are on the device already. Their content is part of the engine's key.
        type: list
        elements: str
      compute_capabilities:
        description: The GPUs that TensorRT-RTX builds for, such as V(8.9) or V(current). By default, Ampere and up.
        type: list
        elements: str
      extra_args:
        description: More flags for trtexec's build, passed unchecked. A flag that an option stands for is refused.
        type: list
        elements: str
      environment:
        description: Variables for the builder. Values of four characters or more are blanked in every log.
        type: dict
      fallbacks:
        description:
          - Changes to try in turn when the automatic steps are used up. Only these may change the precision.
          - They take the build's settings, from C(precision) to C(extra_args). Shapes, formats, files,
            C(profiling_verbosity) and C(compute_capabilities) cannot change.
        type: list
        elements: dict
      check:
        description:
          - The outputs must be finite and agree with onnxruntime's.
          - Unset, what cannot be compared goes live, recorded as not checked. V(true) or a mapping refuses a model that
            onnxruntime cannot run, or for which it gives only NaN or a constant. For a model that came quantized,
            V(true) asks for C(samples).
          - With V(false) they are not looked at. The engine must still run.
        type: raw
        suboptions:
          max_relative_error:
            description:
              - How far a value may be off, as a share of its size, unless rounding alone moves it further.
              - Also the limit for each output as a whole, in the L2 norm.
            type: float
            default: 0.05
          max_latency_ms:
            description: For the mean latency at the C(opt) shapes, with the transfers.
            type: float
          outputs:
            description: The outputs to compare, by default all. V([]) is none, for a model that onnxruntime cannot run.
            type: list
            elements: str
          inputs:
            description: An C(.npz) on the controller, with one array for each input. By default, seeded noise.
            type: str
          seed:
            description: The seed of that noise.
            type: int
            default: 0
          samples:
            description:
              - To score the model on, first on the controller and then on each canary. Up to 10,000, and 16 GiB.
              - An C(.npz) with one array for each input, the samples along its first axis, and optionally C(labels).
              - Or a folder of images, optionally in class folders. Or C({images, fit, mean, std}), where C(fit) is
                V(letterbox), V(stretch) or V(crop).
              - At an address, C({src, sha256}) for an C(.npz), and C({images, sha256}) for a folder.
            type: raw
            version_added: 0.2.0
          metric:
            description: Needed where the outputs leave a doubt.
            type: str
            version_added: 0.2.0
            choices: [top1, detections, masks, cosine]
          reference:
            description: The float ONNX of a model that came quantized.
            type: str
            version_added: 0.2.0
          min_score:
            description: The least score that passes, from 0 to 1.
            type: float
            version_added: 0.2.0
          max_drop:
            description: How far the score may be below the float model's. Without labels, that is 1.
            type: float
            version_added: 0.2.0
            default: 0.02
      publish:
        description: Where on the device to keep a copy of the live engine. A path alone stands for C(path).
        type: list
        elements: raw
        suboptions:
          path:
            description: The file's absolute path.
            type: str
            version_added: 0.2.0
          format:
            description: V(ultralytics) puts the ONNX's metadata in front, as that package expects. Unset is V(plain).
            type: str
            version_added: 0.2.0
            choices: [plain, ultralytics]
          rect:
            description: V(false) if the application passes C(rect=False) to Ultralytics, which then feeds full frames.
            type: bool
            version_added: 0.2.0
            default: true
          owner:
            description: A user of the device, by name or number. By default root.
            type: str
            version_added: 0.2.0
          group:
            description: A group of the device, by name or number.
            type: str
            version_added: 0.2.0
          mode:
            description: In octal and in quotes, such as C("0640"). By default all may read it.
            type: str
            version_added: 0.2.0
      files:
        description:
          - Companions, such as labels, which switch and roll back with the engine. Changing one builds nothing.
          - Each is C(<root>/current/<name>.files/<file name>). A path alone stands for C(src).
        type: list
        version_added: 0.2.0
        elements: raw
        suboptions:
          src:
            description: The file on the controller, or its address.
            type: str
          sha256:
            description: Its digest. Required with an address.
            type: str
          publish:
            description: Where to keep a copy of it. As the model's C(publish), without C(format) and C(rect).
            type: list
            elements: raw
          check:
            description: Whether an nvinfer config or a Triton C(config.pbtxt) is compared with the declaration.
            type: bool
            default: true
"""
