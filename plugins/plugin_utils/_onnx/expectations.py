# GNU General Public License v3.0+ (see COPYING)
"""What a right engine gives: onnxruntime's outputs, with the tolerances and rows that the trials show."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import ValueInfoProto

from ...module_utils._contract.reference import Expected, Rows
from .findings import ErrorLimits
from .flow import Flow, Trait
from .network import Network
from .row_candidates import Candidates, find_candidates
from .row_layout import MAX_ROWS, MAX_VALUES, Orderer, OutputTrials, RowLayout, find_layouts, has_open_order
from .runtime import Arrays, CannotRun, Session, is_numbers
from .tolerances import Movement
from .trials import Trials

# The noise of each pair of trials, as a share of the amplitude. An output that follows a choice needs gentle trials
# too, which show the runner-up. The gentlest are held out: they stand for an engine.
_HELD_OUT = 1 / 8
_SMOOTH_TRIALS = (1, 1, 1, 1, 1, 1)
_ABRUPT_TRIALS = (_HELD_OUT, _HELD_OUT, 1 / 6, 1 / 4, 1 / 4, 1 / 2, 1 / 2, 1, 1, 1, 1)

_GIVE_INPUTS = "Give check.inputs on which the model is sure"
_RANDOM = "it comes from a random operator"
_NO_TENSOR = "it is no tensor of numbers"
_NOTHING_FOUND = f"the model finds nothing in the check's inputs. {_GIVE_INPUTS}"
_UNSURE = f"rounding alone changes most of it. {_GIVE_INPUTS}"
_NO_TRIALS = "onnxruntime could not run the trials, so it was compared only as a whole"
_NO_ROWS = f"its shape changes with rounding, and it is no list of at most {MAX_ROWS} rows and {MAX_VALUES} values"


class _TrialResults(NamedTuple):
    ordered: dict[str, OutputTrials]  # the outputs that may be lists of rows
    shares: list[float]  # for each trial that ran, its noise as a share of the amplitude
    reshaped: set[str]  # the outputs whose shape changed in a trial


def _candidates_by_list(
    layout: RowLayout, reference: Any, trials: Sequence[Any], shares: Sequence[float], rounded: Any, limits: ErrorLimits
) -> list[Candidates]:
    by_noise = sorted(zip(shares, trials, strict=True), key=lambda pair: pair[0])
    counted = [trial for share, trial in by_noise if share != _HELD_OUT]
    held_out = [trial for share, trial in by_noise if share == _HELD_OUT]
    return [
        find_candidates(
            reference[index],
            [trial[index] for trial in counted],
            [trial[index] for trial in held_out],
            rounded,
            limits,
            is_sorted=layout.is_sorted,
        )
        for index in range(layout.lists)
    ]


def _doubt_about_rows(lists: Sequence[Candidates], reference: Any) -> str | None:
    """Why a pass would prove nothing. None if some row is required, and is not padding."""
    if any((candidates.is_required & candidates.values.any(1)).any() for candidates in lists):
        return None
    return _UNSURE if reference.any() else _NOTHING_FOUND


class Expectations:
    """Raises CannotRun. ``store`` keeps an array, and returns its digest."""

    def __init__(self, network: Network, flow: Flow, feeds: Arrays, store: Callable[[Any], str]) -> None:
        self._network = network
        self._flow = flow
        self._feeds = feeds
        self._store = store
        self.outputs: dict[str, Expected] = {}
        self.rows: list[Rows] = []
        self.not_compared: dict[str, str] = {}

        names = [value.name for value in network.graph.output]
        ordering_nodes = {index: network.graph.node[index] for name in names for index in flow.orderers[name]}
        model = copy.deepcopy(network.model)
        for node in ordering_nodes.values():
            if node.output[0] not in names:
                model.graph.output.append(ValueInfoProto(name=node.output[0]))
        results = Session(model, network.folder).run(feeds)
        self.results = {name: results[name] for name in names if is_numbers(results[name])}
        self._orderers = {index: Orderer.of(node, results[node.output[0]]) for index, node in ordering_nodes.items()}

    def compare(self, names: Sequence[str], limits: ErrorLimits, tell: Callable[[str], None]) -> None:
        self.not_compared.update({name: _RANDOM for name in names if self._flow.has(name, Trait.RANDOM)})
        self.not_compared.update({name: _NO_TENSOR for name in names if name not in self.results})
        movements = {
            name: Movement(self.results[name], has_labels=self._has_labels(name))
            for name in names
            if name not in self.not_compared
        }
        if not movements:
            return

        trial_results = self._run_trials(movements, limits, tell)
        has_trials = any(share != _HELD_OUT for share in trial_results.shares)
        if has_trials:
            for layout in self._row_layouts(trial_results.ordered):
                self._add_rows(layout, trial_results, limits)
        for name, movement in movements.items():
            if name in self.outputs:
                continue
            if name in trial_results.reshaped:
                self.not_compared[name] = _NO_ROWS
            elif has_trials:
                self._add_values(name, movement, limits)
            else:
                self._add_without_trials(name, movement)

    def _has_labels(self, name: str) -> bool:
        return self._flow.has(name, Trait.CHOSEN) and not self._flow.has(name, Trait.ROUNDED)

    def _run_trials(
        self, movements: dict[str, Movement], limits: ErrorLimits, tell: Callable[[str], None]
    ) -> _TrialResults:
        ordered = {}
        for name in movements:
            indices = sorted(self._flow.orderers[name])
            if indices and self.results[name].size <= MAX_VALUES:
                orderers = [self._orderers[index] for index in indices]
                ordered[name] = OutputTrials(self.results[name], [], orderers, last_orderer=indices[-1])

        is_abrupt = any(self._flow.has(name, Trait.ABRUPT) for name in movements)
        planned_shares = _ABRUPT_TRIALS if is_abrupt else _SMOOTH_TRIALS
        amplitudes = [share * limits.amplitude for share in planned_shares]
        share_of = dict(zip(amplitudes, planned_shares, strict=True))
        shares = []
        reshaped = set()
        with contextlib.suppress(CannotRun):
            for amplitude, trial in Trials(self._network, self._flow).run(self._feeds, amplitudes):
                shares.append(share_of[amplitude])
                tell(f"{len(shares)} of {2 * len(amplitudes)} trials done")
                for name, movement in movements.items():
                    if trial[name].shape == self.results[name].shape:
                        movement.add(trial[name])
                    else:
                        reshaped.add(name)
                    if name in ordered:
                        ordered[name].trials.append(trial[name])
        return _TrialResults(ordered, shares, reshaped)

    def _add_without_trials(self, name: str, movement: Movement) -> None:
        if self._flow.orderers[name] or self._flow.has(name, Trait.ABRUPT):
            self.not_compared[name] = "onnxruntime could not run the trials"
            return
        exact = self._store(self.results[name].astype(movement.values.dtype))
        self.outputs[name] = Expected(exact, movement.type, list(movement.values.shape), doubt=_NO_TRIALS)

    def _add_values(self, name: str, movement: Movement, limits: ErrorLimits) -> None:
        runners_up = movement.runners_up()
        self.outputs[name] = Expected(
            tolerances=self._store(movement.tolerances(limits)),
            runners_up=self._store(runners_up) if runners_up.size else None,
            file=self._store(movement.values),
            type=movement.type,
            shape=list(movement.values.shape),
            abrupt=self._flow.has(name, Trait.ABRUPT),
            doubt=self._doubt_about_values(name, movement),
        )

    def _doubt_about_values(self, name: str, movement: Movement) -> str | None:
        has_no_rows = any(self._orderers[index].rows == 0 for index in self._flow.orderers[name])
        if has_no_rows or not movement.values.size:
            return _NOTHING_FOUND if self._flow.has(name, Trait.RAGGED) else None
        if self._flow.has(name, Trait.ABRUPT) and movement.is_mostly_unsure():
            return _UNSURE
        return None

    def _row_layouts(self, ordered: dict[str, OutputTrials]) -> list[RowLayout]:
        nodes = self._network.graph.node
        in_open_order = {
            name for name in ordered if any(has_open_order(nodes[index]) for index in self._flow.orderers[name])
        }
        batches = {array.shape[0] for array in self._feeds.values() if array.ndim > 1}
        return find_layouts(ordered, in_open_order, batches)

    def _add_rows(self, layout: RowLayout, trial_results: _TrialResults, limits: ErrorLimits) -> None:
        """The layout's outputs are put side by side, so that a row has its label, its box and its score together."""
        names = list(layout.axes)
        tables = [[layout.table(name, array) for array in trial_results.ordered[name].arrays] for name in names]
        widths = [output_tables[0].shape[2] for output_tables in tables]
        reference, *trials = [np.concatenate(parts, 2) for parts in zip(*tables, strict=True)]
        rounded = np.repeat([self._flow.has(name, Trait.ROUNDED) for name in names], widths)
        lists = _candidates_by_list(layout, reference, trials, trial_results.shares, rounded, limits)

        values = np.concatenate([candidates.values for candidates in lists])
        tolerances = np.concatenate([candidates.tolerances for candidates in lists])
        doubt = _doubt_about_rows(lists, reference)
        columns_by_output = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        for name, columns in zip(names, columns_by_output, strict=True):
            self.outputs[name] = Expected(
                file=self._store(values[:, columns].astype("<f8")),
                type="fp64",
                shape=list(self.results[name].shape),
                tolerances=self._store(tolerances[:, columns].astype("<f4")),
                abrupt=True,
                doubt=doubt,
            )

        length = reference.shape[1]
        length_varies = any(trial.shape[1] != length for trial in trials) or self._flow.has(names[0], Trait.RAGGED)
        self.rows.append(self._rows(layout, lists, fixed_length=None if length_varies else length))

    def _rows(self, layout: RowLayout, lists: Sequence[Candidates], fixed_length: int | None) -> Rows:
        unforeseen = max(candidates.unforeseen for candidates in lists)
        if fixed_length is None:
            fewest = max(int(candidates.is_required.sum()) for candidates in lists)
            most = max(len(candidates.values) for candidates in lists) + unforeseen
        else:
            fewest = most = fixed_length
        margin = min((candidates.margin for candidates in lists if candidates.unforeseen), default=0)
        places = np.concatenate([np.insert(candidates.places, 0, index, 1) for index, candidates in enumerate(lists)])
        return Rows(layout.axes, layout.lists, self._store(places.astype("<i4")), fewest, most, unforeseen, margin)
