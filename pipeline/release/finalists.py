"""From the lines of `finalists.json` to candidates: at each input size, in float and in INT8."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pipeline.project.folder import Project
from pipeline.release.allowance import Allowance
from pipeline.release.candidates import Candidate, Candidates
from scnet.data.held_out import copy_record
from scnet.errors import UserError
from scnet.files import read_json
from scnet.inference.agreement import DisagreementError
from scnet.model.card import WEIGHTS, read_card, write_card
from scnet.progress import progress

INT8_COST = 0.005  # of AP. A further point in INT8 must lose less than this.
_CALIBRATION_SECONDS = 10.0


@dataclass(frozen=True)
class _Variant:
    """A finalist at one input size."""

    name: str
    line: Mapping[str, Any]
    trained: Path
    settings: dict[str, Any]


class Finalists:
    """Prepares candidates in folders under `out`, the most valuable first, while time allows."""

    def __init__(
        self, project: Project, maker: Candidates, allowance: Allowance, out: Path
    ) -> None:
        self._project, self._maker, self._allowance, self._out = project, maker, allowance, out
        self._left_out: list[str] = []
        self._too_late: list[str] = []
        self._first: dict[str, Candidate] = {}  # by finalist
        self._exported: set[tuple[str, bool]] = set()  # finalists, and whether in INT8

    def prepare(self, scratch: Path) -> tuple[dict[str, Candidate], list[str]]:
        """The candidates by name, and sentences on what is left out."""
        folder, int8 = self._project.finalists, self._project.params.release.int8
        lines = read_json(folder / "finalists.json")
        variants = [_Variant(x["name"], x, folder / x["name"], x["settings"]) for x in lines]
        variants += [resized for own in variants for resized in _other_sizes(own, scratch)]
        ready: list[tuple[_Variant, Candidate]] = []
        with progress("Exporting and scoring", len(variants)) as bar:
            for variant in variants:
                if candidate := self._attempt(variant, variant.name, int8=bool(int8)):
                    ready.append((variant, candidate))
                bar.advance()
        if not ready:
            advice = "Change `release` in params.yaml."
            raise UserError(f"No export passed its check. {advice} {self._left_out[0]}")
        candidates = [candidate for _, candidate in ready]
        candidates += self._quantised(ready) if int8 is None else []
        if self._too_late:
            self._left_out.append(
                f"The release had no time for {', '.join(self._too_late)}. "
                "Set `release.minutes` in params.yaml to give it more."
            )
        return {candidate.name: candidate for candidate in candidates}, self._left_out

    def _quantised(self, floats: list[tuple[_Variant, Candidate]]) -> list[Candidate]:
        worthwhile = [pair for pair in floats if _may_gain_from_int8(*pair, floats)]
        kept, costs = [], []
        with progress("Trying INT8", len(worthwhile), visible=bool(worthwhile)) as bar:
            for variant, own in sorted(worthwhile, key=lambda pair: -pair[1].ap):
                if quantised := self._attempt(variant, f"{own.name}-int8", int8=True):
                    if (cost := own.ap - quantised.ap) < INT8_COST:
                        kept.append(quantised)
                    else:
                        costs.append(f"{cost:.3f} for {own.name}")
                bar.advance()
        if costs:
            self._left_out.append(
                f"INT8 is left out where it loses {INT8_COST} AP or more: {', '.join(costs)}."
            )
        return kept

    def _attempt(self, variant: _Variant, name: str, *, int8: bool) -> Candidate | None:
        """A finalist's first candidate is prepared even if there is no time."""
        finalist, run_id = variant.line["name"], variant.line["run_id"]
        if (first := self._first.get(finalist)) and not self._has_time(variant, first, int8):
            self._too_late.append(name)
            return None
        try:
            candidate = self._maker.prepare(
                variant.trained, self._out / name, int8, variant.settings, run_id
            )
        except DisagreementError as error:
            self._left_out.append(f"{name} is left out, since {error}")
            return None
        self._first.setdefault(finalist, candidate)
        self._exported.add((finalist, int8))
        self._allowance.reserve_for(candidate.scoring_seconds)
        return candidate

    def _has_time(self, variant: _Variant, first: Candidate, int8: bool) -> bool:
        """Goes by how long the finalist's `first` candidate took."""
        area = (read_card(variant.trained).size / first.card.size) ** 2
        scoring = first.scoring_seconds * (1 + area) / 2  # about half of it is the network's
        is_exported = (variant.line["name"], int8) in self._exported
        return self._allowance.has_room(scoring, 0 if is_exported else _CALIBRATION_SECONDS)


def _other_sizes(own: _Variant, scratch: Path) -> list[_Variant]:
    """A trained folder for each further size, so that a registered version trains on at its own."""
    card, variants = read_card(own.trained), []
    for size in sorted({*own.line.get("sizes", ())} - {card.size}):
        (folder := scratch / f"{own.name}-{size}px").mkdir()
        shutil.copyfile(own.trained / WEIGHTS, folder / WEIGHTS)
        copy_record(own.trained, folder)
        write_card(folder, replace(card, size=size, metrics={}))
        variants.append(_Variant(folder.name, own.line, folder, own.settings | {"size": size}))
    return variants


def _may_gain_from_int8(
    variant: _Variant, own: Candidate, floats: list[tuple[_Variant, Candidate]]
) -> bool:
    """Not an encoder, which stays in float, and not a size that a smaller one matches."""
    if not variant.line.get("int8", True) or own.card.runtime == "torch" or own.card.spec.encoder:
        return False
    siblings = (candidate for other, candidate in floats if other.line is variant.line)
    return not any(c.card.size < own.card.size and c.ap >= own.ap for c in siblings)
