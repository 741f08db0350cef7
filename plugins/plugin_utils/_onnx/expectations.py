# GNU General Public License v3.0+ (see COPYING)
"""What a right engine gives: onnxruntime's outputs, with the tolerances and rows that the trials show."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import ValueInfoProto

from ...module_utils._contract.reference import Expected, Presence, Rows
from .findings import ErrorLimits
from .flow import Flow, Trait
from .network import Network
from .row_candidates import find_candidates
from .row_layout import MAX_ROWS, MAX_VALUES, Orderer, OutputTrials, RowLayout, find_layouts, has_open_order
from .runtime import Arrays, CannotRun, Session, is_numbers
from .tolerances import Movement
from .trials import Trials

# The noise of each pair of trials, as a share of the amplitude. A choice needs gentle ones too, which show the
# runner-up, and the gentlest are held out.
_HELD_OUT = 1 / 8
_SMOOTH_TRIALS = (1,) * 6
_ABRUPT_TRIALS = (_HELD_OUT, _HELD_OUT, 1 / 6, 1 / 4, 1 / 4, 1 / 2, 1 / 2, 1, 1, 1, 1)

_GIVE_INPUTS = "Give check.inputs on which the model is sure"
_RANDOM = "it comes from a random operator"
_NO_TENSOR = "it is no tensor of numbers"
_NOTHING_FOUND = f"the model finds nothing in the check's inputs. {_GIVE_INPUTS}"
_UNSURE = f"rounding alone changes most of it. {_GIVE_INPUTS}"
_NO_TRIALS = "onnxruntime could not run the trials, so it was compared only as a whole"
_NO_ROWS = f"its shape changes with rounding, and it is no list of at most {MAX_ROWS} rows and {MAX_VALUES} values"


class Expectations:
    """Raises CannotRun. ``store`` keeps an array, and returns its digest."""

    def __init__(self, network: Network, flow: Flow, feeds: Arrays, store: Callable[[Any], str]) -> None:
        self._network, self._flow, self._feeds, self._store = network, flow, feeds, store
        self.outputs: dict[str, Expected] = {}
        self.rows: list[Rows] = []
        self.not_compared: dict[str, str] = {}
        names = [value.name for value in network.graph.output]
        nodes = {index: network.graph.node[index] for name in names for index in flow.orderers[name]}
        model = copy.deepcopy(network.model)
        model.graph.output.extend(ValueInfoProto(name=n.output[0]) for n in nodes.values() if n.output[0] not in names)
        results = Session(model, network.folder).run(feeds)
        self.results = {name: results[name] for name in names if is_numbers(results[name])}
        self._orderers = {index: Orderer.of(node, results[node.output[0]]) for index, node in nodes.items()}

    def compare(self, names: Sequence[str], limits: ErrorLimits, tell: Callable[[str], None]) -> None:
        flow = self._flow
        self.not_compared.update({name: _RANDOM for name in names if flow.has(name, Trait.RANDOM)})
        self.not_compared.update({name: _NO_TENSOR for name in names if name not in self.results})
        labels = {name for name in names if flow.has(name, Trait.CHOSEN) and not flow.has(name, Trait.ROUNDED)}
        movements = {
            name: Movement(self.results[name], has_labels=name in labels)
            for name in names
            if name not in self.not_compared
        }
        if not movements:
            return
        samples, shares, reshaped = self._run_trials(movements, limits, tell)
        nodes = self._network.graph.node
        is_open = {name for name in samples if any(has_open_order(nodes[index]) for index in flow.orderers[name])}
        batches = {array.shape[0] for array in self._feeds.values() if array.ndim > 1}
        has_trials = any(share != _HELD_OUT for share in shares)
        for layout in find_layouts(samples, is_open, batches) if has_trials else []:
            self._add_rows(layout, samples, shares, limits)
        for name, movement in movements.items():
            if name in self.outputs:
                continue
            if name in reshaped:
                self.not_compared[name] = _NO_ROWS
            else:
                self._add_values(name, movement, limits if has_trials else None)

    def _run_trials(
        self, movements: dict[str, Movement], limits: ErrorLimits, tell: Callable[[str], None]
    ) -> tuple[dict[str, OutputTrials], list[float], set[str]]:
        """The outputs that may be rows, the noise of each trial that ran, and the outputs whose shape changed."""
        flow, shares, reshaped = self._flow, [], set()
        samples = {
            name: OutputTrials(self.results[name], [], [self._orderers[index] for index in order], order[-1])
            for name in movements
            if (order := sorted(flow.orderers[name])) and self.results[name].size <= MAX_VALUES
        }
        plan = _ABRUPT_TRIALS if any(flow.has(name, Trait.ABRUPT) for name in movements) else _SMOOTH_TRIALS
        amplitudes = {share * limits.amplitude: share for share in plan}
        with contextlib.suppress(CannotRun):
            for amplitude, trial in Trials(self._network, flow).run(self._feeds, [s * limits.amplitude for s in plan]):
                shares.append(amplitudes[amplitude])
                tell(f"{len(shares)} of {2 * len(plan)} trials done")
                for name, movement in movements.items():
                    if trial[name].shape == self.results[name].shape:
                        movement.add(trial[name])
                    else:
                        reshaped.add(name)
                    if name in samples:
                        samples[name].trials.append(trial[name])
        return samples, shares, reshaped

    def _add_values(self, name: str, movement: Movement, limits: ErrorLimits | None) -> None:
        values, is_abrupt = movement.values, self._flow.has(name, Trait.ABRUPT)
        kind, shape = "fp32" if values.itemsize == 4 else "fp64", list(values.shape)
        if limits is None:
            if self._flow.orderers[name] or is_abrupt:
                self.not_compared[name] = "onnxruntime could not run the trials"
            else:
                exact = self._store(self.results[name].astype(values.dtype))
                self.outputs[name] = Expected(exact, kind, shape, doubt=_NO_TRIALS)
            return
        tolerances, runners_up = self._store(movement.tolerances(limits)), movement.runners_up()
        doubt = None
        if not values.size or any(self._orderers[index].rows == 0 for index in self._flow.orderers[name]):
            doubt = _NOTHING_FOUND if self._flow.has(name, Trait.RAGGED) else None
        elif is_abrupt and movement.is_mostly_unsure():
            doubt = _UNSURE
        others = self._store(runners_up) if runners_up.size else None
        self.outputs[name] = Expected(self._store(values), kind, shape, tolerances, is_abrupt, doubt, others)

    def _add_rows(
        self, layout: RowLayout, samples: dict[str, OutputTrials], shares: list[float], limits: ErrorLimits
    ) -> None:
        tables = {
            name: [layout.table(name, each) for each in (samples[name].reference, *samples[name].trials)]
            for name in layout.axes
        }
        reference, *trials = (np.concatenate(parts, 2) for parts in zip(*tables.values(), strict=True))
        widths = [each[0].shape[2] for each in tables.values()]
        rounded = np.repeat([self._flow.has(name, Trait.ROUNDED) for name in tables], widths)
        by_noise = sorted(zip(shares, trials, strict=True), key=lambda pair: pair[0])
        lists = [
            find_candidates(
                reference[index],
                [trial[index] for share, trial in by_noise if share != _HELD_OUT],
                [trial[index] for share, trial in by_noise if share == _HELD_OUT],
                rounded,
                limits,
                is_sorted=layout.is_sorted,
            )
            for index in range(layout.lists)
        ]
        places = np.concatenate([np.insert(each.places, 0, index, 1) for index, each in enumerate(lists)])
        values = np.concatenate([each.values for each in lists])
        tolerances = np.concatenate([each.tolerances for each in lists])
        is_firm = (places[:, 3] == Presence.REQUIRED) & values.any(1)
        doubt = None if is_firm.any() else _UNSURE if reference.any() else _NOTHING_FOUND
        for name, columns in zip(tables, np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1]), strict=True):
            file, margins = (
                self._store(values[:, columns].astype("<f8")),
                self._store(tolerances[:, columns].astype("<f4")),
            )
            self.outputs[name] = Expected(file, "fp64", list(self.results[name].shape), margins, True, doubt)
        unforeseen, length = max(each.unforeseen for each in lists), reference.shape[1]
        fewest = most = length
        if any(trial.shape[1] != length for trial in trials) or self._flow.has(next(iter(tables)), Trait.RAGGED):
            fewest = max(int((each.places[:, 2] == Presence.REQUIRED).sum()) for each in lists)
            most = max(len(each.values) for each in lists) + unforeseen
        margin = min((each.margin for each in lists if each.unforeseen), default=0)
        stored = self._store(places.astype("<i4"))
        self.rows.append(Rows(layout.axes, layout.lists, stored, fewest, most, unforeseen, margin))
