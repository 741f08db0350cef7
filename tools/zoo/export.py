"""Writes each pretrained model as NAME.onnx, with a real input as NAME.npz: python export.py DIRECTORY

The photograph is NASA's portrait of Eileen Collins, from scikit-image. The speech is ALSA's speaker test.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io.wavfile
import scipy.signal
import skimage
import torch
import transformers
from huggingface_hub import hf_hub_download

Inputs = dict[str, Any]
_SENTENCES = ["The forklift stopped in front of the loading dock.", "Battery low."]
_REAL_MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"


def _photograph(size: int) -> Any:
    return skimage.transform.resize(skimage.data.astronaut(), (size, size)).transpose(2, 0, 1)[None].astype("f")


def _normalized(size: int) -> Any:
    mean, deviation = (np.reshape(each, (3, 1, 1)) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    return ((_photograph(size) - mean) / deviation).astype("f")


def _speech() -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "-qq", "download", "alsa-utils"], cwd=scratch, check=True)
        subprocess.run(["dpkg", "-x", next(Path(scratch).glob("*.deb")), scratch], check=True)
        recordings = [scipy.io.wavfile.read(path) for path in sorted(Path(scratch).rglob("*_*.wav"))]
    return np.concatenate([scipy.signal.resample_poly(samples / 2**15, 16000, rate) for rate, samples in recordings])


def _export(path: Path, network: Any, forward: Callable[..., Any], inputs: Inputs, outputs: list[str]) -> Inputs:
    class Deployed(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: Any) -> Any:
            return forward(self.network, *tensors)

    example = tuple(map(torch.from_numpy, inputs.values()))
    names = {"input_names": list(inputs), "output_names": outputs}
    torch.onnx.export(Deployed().eval(), example, path, opset_version=18, external_data=False, verbose=False, **names)
    return inputs


def minilm(path: Path) -> Inputs:
    name = "Xenova/all-MiniLM-L6-v2"
    shutil.copyfile(hf_hub_download(name, "onnx/model.onnx"), path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return dict(tokenizer(_SENTENCES, padding=True, return_token_type_ids=True, return_tensors="np"))


def resnet18(path: Path) -> Inputs:
    network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")

    def classify(model: Any, pixels: Any) -> Any:
        logits = model(pixels).logits
        return logits, logits.argmax(-1)

    return _export(path, network, classify, {"pixels": _normalized(224)}, ["logits", "label"])


def dinov2(path: Path) -> Inputs:
    network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    return _export(path, network, lambda model, x: model(x)[0], {"pixels": _normalized(224)}, ["features"])


def detr(path: Path) -> Inputs:
    network, size = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50"), 512

    def detect(model: Any, pixels: Any) -> Any:
        """The best 100 of all pairs of a query and a class, with corners in pixels."""
        found = model(pixels)
        chances = found.logits.softmax(-1)[..., :-1]
        scores, best = chances.flatten(1).topk(100)
        centres, extents = found.pred_boxes.split(2, -1)
        corners = torch.cat([centres - extents / 2, centres + extents / 2], -1) * size
        queries = (best // chances.shape[-1]).unsqueeze(-1).expand(-1, -1, 4)
        return best % chances.shape[-1], corners.gather(1, queries), scores

    return _export(path, network, detect, {"pixels": _normalized(size)}, ["labels", "boxes", "scores"])


def whisper_encoder(path: Path) -> Inputs:
    name = "openai/whisper-tiny"
    mel = transformers.AutoFeatureExtractor.from_pretrained(name)(_speech(), sampling_rate=16000, return_tensors="np")
    network = transformers.AutoModel.from_pretrained(name).encoder
    return _export(path, network, lambda model, x: model(x)[0], {"mel": mel["input_features"]}, ["features"])


def xfeat(path: Path) -> Inputs:
    shutil.copyfile(_REAL_MODELS / "xfeat_dynamic.onnx", path)
    return {"input": _photograph(512)}


def yunet(path: Path) -> Inputs:
    shutil.copyfile(_REAL_MODELS / "yunet_n_dynamic.onnx", path)
    return {"input": _photograph(320)[:, ::-1] * 255}


def main(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    if not _REAL_MODELS.is_dir():
        print(f"XFeat and YuNet are left out: {_REAL_MODELS} is absent.")
    for write in (minilm, resnet18, dinov2, detr, whisper_encoder, *[xfeat, yunet] * _REAL_MODELS.is_dir()):
        inputs = directory / f"{write.__name__}.npz"
        if not inputs.exists():
            print(f"Exporting {write.__name__}", flush=True)
            np.savez(inputs, **write(inputs.with_suffix(".onnx")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
