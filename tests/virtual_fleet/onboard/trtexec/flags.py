"""Which flags each release's parser knows. A release between two of these reads like the older."""

from __future__ import annotations

NEVER = (99, 0)
# The first release that has them, the first that no longer does, and the flags.
LIFETIMES = [
    (
        (8, 2),
        NEVER,
        "allowGPUFallback avgRuns avgTiming device directIO dumpLayerInfo dumpOutput dumpProfile dumpRefit duration "
        "exportLayerInfo exportOutput exportProfile exportTimes exposeDMA help idleTime inputIOFormats iterations "
        "loadEngine loadInputs maxShapes minShapes noBuilderCache noDataTransfers noTF32 onnx optShapes "
        "outputIOFormats percentile plugins profilingVerbosity refit safe saveEngine separateProfileRun shapes "
        "sleepTime sparsity streams tacticSources threads timeDeserialize timeRefit timingCacheFile useCudaGraph "
        "useDLACore useManagedMemory useSpinWait verbose warmUp",
    ),
    (
        (8, 2),
        (10, 0),
        "batch buildOnly deploy explicitBatch explicitPrecision maxBatch minTiming model nvtxMode output uff "
        "uffInput uffNHWC workspace",
    ),
    ((8, 2), (10, 7), "consistency"),
    ((8, 2), (11, 0), "best calib fp16 int8 maxShapesCalib minShapesCalib optShapesCalib precisionConstraints"),
    ((8, 2), (11, 0), "restricted"),
    ((8, 5), NEVER, "memPoolSize persistentCacheRatio preview"),
    ((8, 5), (10, 0), "heuristic"),
    ((8, 5), (11, 0), "layerOutputTypes layerPrecisions"),
    (
        (8, 6),
        NEVER,
        "buildDLAStandalone builderOptimizationLevel dumpRawBindingsToFile dynamicPlugins excludeLeanRuntime "
        "hardwareCompatibilityLevel ignoreParsedPluginLibs infStreams layerDeviceTypes leanDLLPath maxAuxStreams "
        "setPluginsToSerialize skipInference staticPlugins tempdir tempfileControls useRuntime vc versionCompatible",
    ),
    ((8, 6), (10, 0), "nativeInstanceNorm ni"),
    ((8, 6), (11, 0), "fp8"),
    (
        (10, 3),
        NEVER,
        "allocationStrategy allowWeightStreaming dumpOptimizationProfile errorOnTimingCacheMiss getPlanVersionOnly "
        "markDebug noCompilationCache pi pluginInstanceNorm profile runtimePlatform saveDebugTensors "
        "stripAllWeights stripWeights stronglyTyped useProfile weightStreamingBudget",
    ),
    ((10, 3), (11, 0), "bf16 calibProfile int4 weightless"),
    ((10, 7), NEVER, "asyncFileReader maxTactics monitorMemory"),
    (
        (10, 13),
        NEVER,
        "consistency distributiveIndependence dumpKernelText l2LimitForTiling markUnfusedTensorsAsDebugTensors "
        "remoteAutoTuningConfig safetyPlugins saveAllDebugTensors tilingOptimizationLevel "
        "uint8AsymmetricQuantizationDLA",
    ),
    (
        (10, 16),
        NEVER,
        "adjustForDLA cpuOnly decomposableAttentions enablePluginOverride refitFromOnnx reportCapabilityDLA",
    ),
    ((11, 0), NEVER, "includeDataTransfers noCudaGraph noSpinWait"),
    (
        (11, 1),
        NEVER,
        "accuracyAlgorithm accuracyThreshold atol continue dryRun helpBuildRoute loadRefOutputs refPair rtol "
        "saveAllEngines setBuildRoute tuneBuildRouteFile tuneBuildRoutes tuningCacheFile tuningResultFile "
        "tuningSearch tuningTimeOut",
    ),
]
# Flags that work but that the help leaves out, from this release on.
UNLISTED = {"explicitBatch": (8, 2), "buildOnly": (8, 6), "plugins": (8, 6), "streams": (8, 6)}


def known(version: tuple[int, ...]) -> set[str]:
    return {f"--{name}" for first, end, names in LIFETIMES if first <= version < end for name in names.split()} | {"-h"}


def help_text(version: tuple[int, ...]) -> str:
    names = sorted(flag for flag in known(version) - {"-h", "--help"} if version < UNLISTED.get(flag[2:], NEVER))
    listing = "".join(f"  {name}\n" for name in names)
    return f"=== Model Options ===\n{listing}\n=== Help ===\n  --help, -h                  Print this message"
