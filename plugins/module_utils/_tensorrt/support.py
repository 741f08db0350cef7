# GNU General Public License v3.0+ (see COPYING)
"""Which TensorRT belongs on which board. A higher number does not mean that NVIDIA supports it there."""

from __future__ import annotations

from typing import Sequence

from .._errors import Cause, FleetError
from .._system.dpkg import upstream_version
from .installation import version_tuple
from .versions import VersionSpec

# The start of an L4T release: the TensorRT of its JetPack. 39.2.2's rests on one report, so it has a second choice.
_STOCK: dict[tuple[int, ...], tuple[str, ...]] = {
    **{(35, minor): ("8.5.2",) for minor in range(2, 7)},
    **{(36, minor): ("8.6.2",) for minor in (2, 3)},
    **{(36, minor): ("10.3.0",) for minor in (4, 5)},
    **{(38, minor): ("10.13.3",) for minor in (2, 4)},
    **{(39, 2, patch): ("10.16.2",) for patch in (0, 1)},
    (39, 2, 2): ("11.4.1", "10.16.2"),
}
# The start of a TensorRT version: the first L4T that it is supported on. None stands for no Jetson at all.
_SUPPORTED_FROM = {(11, 2): None, (11, 3): None, (11, 4): "39.2.2", (11, 5, 0): None}


def stock_of(l4t: str | None) -> tuple[str, ...]:
    release = version_tuple(l4t or "")
    return _STOCK.get(release[:3]) or _STOCK.get(release[:2]) or ()


def objection(version: tuple[int, ...], l4t: str | None) -> str | None:
    """What NVIDIA says against every TensorRT that starts with ``version``, on this L4T."""
    name = ".".join(map(str, version[:3]))
    for start, first_l4t in _SUPPORTED_FROM.items():
        if version[: len(start)] != start:
            continue
        if not first_l4t:
            return f"NVIDIA does not support TensorRT {name} on any Jetson"
        if l4t and version_tuple(l4t) < version_tuple(first_l4t):
            return f"NVIDIA does not support TensorRT {name} on L4T {l4t}: it needs L4T {first_l4t} or later"
    return None


def require_supported(version: tuple[int, ...], l4t: str | None) -> None:
    if why := objection(version, l4t):
        stock = stock_of(l4t)
        example = f", such as this board's own {stock[0]}" if stock else ""
        raise FleetError(f"{why}. Set tensorrt_version to another{example}.", Cause.UNSUPPORTED_TENSORRT)


def _numbers(package_version: str) -> tuple[int, ...]:
    return version_tuple(upstream_version(package_version))


def choose(spec: VersionSpec, offers: Sequence[str], l4t: str | None, problem: FleetError | None) -> str:
    """The newest supported match or, with no version wanted, the board's own.

    ``problem`` is why apt's lists could not be refreshed, which is then the likelier cause of a failure.
    """
    require_supported(spec.prefix, l4t)
    stock = stock_of(l4t)
    wishes = [VersionSpec(version) for version in stock] if stock and not spec.text else [spec]
    offered = ", ".join(map(upstream_version, offers)) or "none"
    for wish in wishes:
        matching = sorted((offer for offer in offers if wish.matches(upstream_version(offer))), key=_numbers)
        supported = [offer for offer in matching if not objection(_numbers(offer), l4t)]
        if not wish.text and len({_numbers(offer)[:3] for offer in supported}) > 1:
            raise FleetError(
                f"It is not known which TensorRT belongs to L4T {l4t}, and apt has {offered}. Set tensorrt_version.",
                Cause.TENSORRT_VERSION,
            )
        if supported:
            return supported[-1]
        if matching:  # all have an objection, so this raises the newest one's
            require_supported(_numbers(matching[-1]), l4t)
    raise problem or FleetError(
        f"The device's apt sources have no TensorRT {wishes[0].text} (they have {offered}). L4T's own offer only its "
        "stock version: set tensorrt_source for another, or correct tensorrt_version.",
        Cause.TENSORRT_VERSION,
    )
