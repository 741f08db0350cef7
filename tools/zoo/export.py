"""Writes each pretrained model as NAME.onnx, with a real input as NAME.npz: python export.py DIRECTORY

The photograph is NASA's portrait of Eileen Collins, from scikit-image. The speech is ALSA's speaker test.
The models for INT8 get folders of images instead: Zalando's Fashion-MNIST, and crops of the photographs that
scikit-image and Ultralytics come with.

`python export.py DIRECTORY versions` writes only the pairs NAME-1.onnx and NAME-2.onnx that `make bench` sends.
"""

from __future__ import annotations

import contextlib
import gzip
import importlib.resources
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import scipy.io.wavfile
import scipy.signal
import skimage
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image

Inputs = dict[str, Any]
_SENTENCES = ["The forklift stopped in front of the loading dock.", "Battery low."]
_REAL_MODELS = Path(__file__).resolve().parents[3] / "shared" / "models"


def _photograph(size: int) -> Any:
    return skimage.transform.resize(skimage.data.astronaut(), (size, size)).transpose(2, 0, 1)[None].astype("f")


def _as_imagenet(pixels: Any) -> Any:
    mean, deviation = (np.reshape(each, (3, 1, 1)) for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    return ((pixels - mean) / deviation).astype("f")


def _normalized(size: int) -> Any:
    return _as_imagenet(_photograph(size))


@contextlib.contextmanager
def _debian_package(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["apt-get", "-qq", "download", name], cwd=scratch, check=True)
        subprocess.run(["dpkg", "-x", next(Path(scratch).glob("*.deb")), scratch], check=True)
        yield Path(scratch)


def _speech() -> Any:
    with _debian_package("alsa-utils") as files:
        recordings = [scipy.io.wavfile.read(path) for path in sorted(files.rglob("*_*.wav"))]
    return np.concatenate([scipy.signal.resample_poly(samples / 2**15, 16000, rate) for rate, samples in recordings])


def _export(
    path: Path, network: Any, forward: Callable[..., Any], inputs: Inputs, outputs: list[str], **options: Any
) -> Inputs:
    class Deployed(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.network = network

        def forward(self, *tensors: Any) -> Any:
            return forward(self.network, *tensors)

    example = tuple(map(torch.from_numpy, inputs.values()))
    names = {"input_names": list(inputs), "output_names": outputs, **options}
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


def _fashion_mnist(part: str, count: int) -> tuple[list[Any], Any]:
    with _debian_package("dataset-fashion-mnist") as files:
        images, labels = (
            gzip.decompress(next(files.rglob(f"{part}-{kind}*")).read_bytes()) for kind in ("images", "labels")
        )
    pixels = np.frombuffer(images, "B", count * 28 * 28, offset=16).reshape(count, 28, 28)
    return list(map(Image.fromarray, pixels)), np.frombuffer(labels, "B", count, offset=8).astype(int)


def _save_images(folder: Path, images: list[Any], labels: Any) -> None:
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        image.save(folder / str(label) / f"{index:04d}.png")


def _pixels(images: list[Any]) -> Any:
    resized = np.stack([image.convert("RGB").resize((96, 96), Image.Resampling.BILINEAR) for image in images])
    return _as_imagenet(resized.transpose(0, 3, 1, 2) / np.float32(255))


def _fitted_head(network: Any, pixels: Any, labels: Any, outputs: int) -> Any:
    with torch.no_grad():
        features = torch.cat([network(each).pooler_output.flatten(1) for each in torch.from_numpy(pixels).split(100)])
    torch.manual_seed(0)
    head = torch.nn.Linear(features.shape[1], outputs)
    optimizer = torch.optim.Adam(head.parameters(), 3e-3, weight_decay=1e-3)
    for _ in range(600):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(features), torch.from_numpy(labels)).backward()
        optimizer.step()
    return head


def fashion(path: Path) -> None:
    """ResNet-18 as it was pretrained, with a new last layer that is fitted to 4,000 training images."""
    network = transformers.AutoModel.from_pretrained("microsoft/resnet-18").eval()
    images, labels = _fashion_mnist("train", 4000)
    pixels = _pixels(images)
    network.head = _fitted_head(network, pixels, labels, 10)

    _save_images(path.with_name("fashion-calibration"), images[:200], labels[:200])
    _save_images(path.with_name("fashion-check"), *_fashion_mnist("t10k", 500))

    def classify(model: Any, given: Any) -> Any:
        return model.head(model(given).pooler_output.flatten(1))

    _export(path, network, classify, {"pixels": pixels[:2]}, ["logits"], dynamic_shapes=[({0: "batch"},)])


def _crops(count: int, seed: int) -> list[Any]:
    assets = importlib.resources.files("ultralytics") / "assets"
    photographs: list[Any] = [Image.open(str(assets / name)) for name in ("bus.jpg", "zidane.jpg")]
    photographs += [Image.fromarray(getattr(skimage.data, name)()) for name in ("astronaut", "camera")]
    random, crops = np.random.default_rng(seed), []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        size = np.array(photograph.size) * random.uniform(0.6, 1, 2)
        corner = (photograph.size - size) * random.random(2)
        crop = photograph.crop((*corner, *(corner + size)))
        crops.append(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else crop)
    return crops


_FACES = """<ir_version: 6, opset_import: ["" : 11]>
faces (float[batch,3,320,320] pixels) => (float[batch,5,2100] head) {
    blue_first = Gather<axis = 1>(pixels, backwards)
    input = Mul(blue_first, white)
    is_face = Concat<axis = 1>(cls_8, cls_16, cls_32)
    is_object = Concat<axis = 1>(obj_8, obj_16, obj_32)
    both = Mul(is_face, is_object)
    scores = Sqrt(both)
    encoded = Concat<axis = 1>(bbox_8, bbox_16, bbox_32)
    offsets, logarithms = Split<axis = 2>(encoded)
    centres = Add(offsets, cells)
    sizes = Exp(logarithms)
    in_cells = Concat<axis = 2>(centres, sizes)
    boxes = Mul(in_cells, strides)
    rows = Concat<axis = 2>(boxes, scores)
    head = Transpose<perm = [0, 2, 1]>(rows)
}"""


def faces(path: Path) -> None:
    """YuNet for RGB from 0 to 1, with its boxes decoded into a head as Ultralytics' detectors have."""
    _save_images(path.with_name("faces-calibration"), _crops(48, seed=1), ["all"] * 48)
    _save_images(path.with_name("faces-check"), _crops(100, seed=2), ["all"] * 100)
    model, network = onnx.parser.parse_model(_FACES), onnx.load(_REAL_MODELS / "yunet_n_dynamic.onnx").graph
    anchors = np.array([(x, y, step) for step in (8, 16, 32) for y, x in np.ndindex(320 // step, 320 // step)], "f")
    constants = {
        "backwards": np.array([2, 1, 0]),
        "white": np.array(255, "f"),
        "cells": anchors[:, :2],
        "strides": anchors[:, 2:],
    }
    model.graph.initializer.extend(network.initializer)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(values, name) for name, values in constants.items())
    for position, node in enumerate(network.node, 2):
        model.graph.node.insert(position, node)
    onnx.save(model, path)


def retrained(first: Path, second: Path) -> None:
    """ResNet-18, and the same with its last layer of 1,000 outputs trained from scratch on 300 images."""
    network = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18").eval()
    _export(first, network, lambda model, x: model(x).logits, {"pixels": _normalized(224)}, ["logits"])
    images, labels = _fashion_mnist("train", 300)
    network.classifier[1] = _fitted_head(network.resnet, _pixels(images), labels, 1000)
    _export(second, network, lambda model, x: model(x).logits, {"pixels": _normalized(224)}, ["logits"])


def fine_tuned(first: Path, second: Path) -> None:
    """The encoder of DistilBERT, before and after it was fine-tuned on SST-2."""
    name = "distilbert/distilbert-base-uncased"
    tokens = transformers.AutoTokenizer.from_pretrained(name)(_SENTENCES[:1], return_tensors="np")["input_ids"]
    for path, checkpoint in ((first, name), (second, f"{name}-finetuned-sst-2-english")):
        network = transformers.AutoModel.from_pretrained(checkpoint)
        _export(path, network, lambda model, x: model(x)[0], {"tokens": tokens}, ["features"])


def write_versions(directory: Path) -> None:
    for write in (retrained, fine_tuned):
        first, second = (directory / f"{write.__name__}-{number}.onnx" for number in (1, 2))
        if not second.exists():
            print(f"Exporting {write.__name__}", flush=True)
            write(first, second)


def write_zoo(directory: Path) -> None:
    if not _REAL_MODELS.is_dir():
        print(f"XFeat and YuNet are left out: {_REAL_MODELS} is absent.")
    for write in (minilm, resnet18, dinov2, detr, whisper_encoder, *[xfeat, yunet] * _REAL_MODELS.is_dir()):
        inputs = directory / f"{write.__name__}.npz"
        if not inputs.exists():
            print(f"Exporting {write.__name__}", flush=True)
            np.savez(inputs, **write(inputs.with_suffix(".onnx")))
    for write_with_images in [fashion, faces] if _REAL_MODELS.is_dir() else [fashion]:
        path = directory / f"{write_with_images.__name__}.onnx"
        if not path.exists():
            print(f"Exporting {path.stem}", flush=True)
            write_with_images(path)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    if sys.argv[2:] == ["versions"]:
        write_versions(target)
    else:
        write_zoo(target)
