"""Decides which version holds `@champion`, from scores on the same validation data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from pipeline.frontier import HEADROOM, fits, latency_limit
from pipeline.project.folder import Project
from pipeline.release.candidates import Candidate, Candidates
from pipeline.release.record import CHAMPION, Point, ReleaseRecord, featured
from pipeline.release.registry import version_uri
from pipeline.release.versions import Versions
from scnet.data.held_out import held_out, trained_on
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.evaluation.evaluate import summarise
from scnet.inference.agreement import DisagreementError
from scnet.model.card import read_card


@dataclass(frozen=True)
class Rival:
    """A version of an earlier release, scored as a candidate or else with the reason why not."""

    version: ModelVersion
    is_champion: bool
    candidate: Candidate | None = None
    problem: str = ""


def prepare_rivals(
    project: Project, versions: Versions, candidates: Candidates, finalists: Sequence[Candidate]
) -> list[Rival]:
    """The champion, then the most accurate version on this data that last fitted the budget."""
    champion, best = versions.champion(), versions.best_within(project.params.latency_budget_ms)
    rivals = [_rival(project, versions, candidates, champion, True, finalists)] if champion else []
    if best and not (champion and champion.version == best.version):
        scored = [*finalists, *(rival.candidate for rival in rivals if rival.candidate)]
        rivals.append(_rival(project, versions, candidates, best, False, scored))
    return rivals


def _rival(
    project: Project,
    versions: Versions,
    candidates: Candidates,
    version: ModelVersion,
    is_champion: bool,
    scored: Sequence[Candidate],
) -> Rival:
    dataset, trained = Dataset(project.dataset), versions.folder(version, trained=True)
    if trained is None:
        return Rival(version, is_champion, problem="its files are gone")
    if not set(read_card(trained).classes) & set(dataset.classes):
        return Rival(version, is_champion, problem="it has none of this data's classes")
    try:
        held_out(dataset, "val", trained, lambda line: None)
    except UserError:
        return Rival(version, is_champion, problem="it has trained on the validation images")
    try:
        return Rival(version, is_champion, candidates.of_version(version, scored))
    except DisagreementError:
        return Rival(version, is_champion, problem="its export in this format fails its check")


class Contest:
    """The best finalist against the rivals. `points` holds each one's figures, by name."""

    def __init__(
        self,
        record: ReleaseRecord,
        candidates: Mapping[str, Candidate],
        rivals: Sequence[Rival],
        points: Mapping[str, Point],
        versions: Versions,
        dataset: Dataset,
    ) -> None:
        self._budget, self._points, self._versions = record["budget_ms"], points, versions
        self._limit = latency_limit(record["frontier"], self._budget)
        self._challenger = candidates[featured(record)["name"]]
        self._holder = next((rival for rival in rivals if rival.is_champion), None)
        self._defender = self._holder.candidate if self._holder else None
        entrants = [self._defender, self._challenger, *(rival.candidate for rival in rivals)]
        self._ap, self._data = _on_the_same_images(dataset, [e for e in entrants if e])
        qualified = [entrant for entrant in entrants if entrant and self._qualifies(entrant)]
        # Of equals, `max` takes the first, so only a better model replaces the champion.
        self.winner = max(qualified, key=lambda entrant: self._ap[entrant.name], default=None)

    def _qualifies(self, candidate: Candidate) -> bool:
        """Having won here at this budget counts, or a noisy timing could unseat a better model."""
        point = self._points[candidate.name]
        won = self._versions.has_won(candidate.version, self._budget, point["hardware"])
        return won or fits(point["latency_ms"], self._limit)

    def verdict(self, champion: ModelVersion | None) -> str:
        """Who won and by how much. `champion` is the winner's version."""
        winner, holder, defender = self.winner, self._holder, self._defender
        if winner is None or champion is None:
            return f"No model qualifies as @{CHAMPION}. {self._what_the_alias_holds()}"
        stays = holder is not None and holder.version.version == champion.version
        sentences = [
            f"@{CHAMPION} {'stays on' if stays else 'moves to'} {version_uri(champion)}, "
            f"with AP {self._ap[winner.name]:.3f} on {self._data}."
        ]
        if holder is None:
            sentences.append("There was no champion before.")
        elif winner is not defender:
            old = f"old champion, {version_uri(holder.version)},"
            sentences.append(self._result(old, defender, holder.problem))
        elif not stays:
            runtime = self._points[winner.name]["runtime"]
            old = version_uri(holder.version)
            sentences.append(f"It has the weights of {old}, released again for {runtime}.")
        if winner is not self._challenger and defender is not self._challenger:
            sentences.append(
                self._result(f"best new model, {self._challenger.name},", self._challenger)
            )
        if not fits(self._points[winner.name]["latency_ms"], self._budget):
            sentences.append(f"It met the budget before, but today {self._too_slow(winner)}.")
        if unknown := self._unknown_classes(winner):
            sentences.append(f"The champion was not trained on {_some(unknown)}, which score 0.")
        return " ".join(sentences)

    def _result(self, title: str, loser: Candidate | None, problem: str = "") -> str:
        assert self.winner
        if loser is None:
            return f"The {title} cannot compete: {problem}."
        ap = self._ap[loser.name]
        if not self._qualifies(loser):
            return f"The {title} scores {ap:.3f}, but {self._too_slow(loser)}."
        margin = self._ap[self.winner.name] - ap
        outcome = f"loses by {margin:.3f}" if margin >= 0.0005 else "is no better"
        return f"The {title} scores {ap:.3f} on the same data and {outcome}."

    def _too_slow(self, candidate: Candidate) -> str:
        latency = self._points[candidate.name]["latency_ms"]
        how = f"within {HEADROOM:.0%} of" if fits(latency, self._budget) else "over"
        return f"it takes {latency:.2f} ms, {how} the budget of {self._budget:g} ms"

    def _unknown_classes(self, candidate: Candidate) -> list[str]:
        known = candidate.card.classes
        return [name for name in candidate.evaluation.class_ap if name not in known]

    def _what_the_alias_holds(self) -> str:
        if (holder := self._holder) is None:
            return "The alias is not set."
        held = version_uri(holder.version)
        if folder := self._versions.folder(holder.version):
            card = read_card(folder)
            held += f" ({card.runtime}, for {_some(card.classes)})"
        reason = self._too_slow(holder.candidate) if holder.candidate else holder.problem
        return f"The alias still holds {held}, though {reason}."


def _on_the_same_images(
    dataset: Dataset, entrants: Sequence[Candidate]
) -> tuple[dict[str, float], str]:
    """Each one's AP on the validation images that none has trained on, and words for those."""
    images = dataset.split("val")
    seen = np.concatenate([trained_on(entrant.deployed) for entrant in entrants])
    if len(unseen := np.flatnonzero(~np.isin(images.identities, seen))) == len(images):
        return {entrant.name: entrant.ap for entrant in entrants}, "this validation data"
    shared, scores = dataset.with_images("val", unseen), {}
    for entrant in entrants:
        rows = entrant.detections[np.isin(entrant.detections[:, 0], images.image_ids[unseen])]
        scores[entrant.name] = summarise(shared, "val", rows).metrics["ap"]
    count = f"{len(unseen):,} of {len(images):,}"
    return scores, f"the {count} validation images that none of these models trained on"


def _some(classes: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(classes) - most} more" if len(classes) > most else ""
    return f"the classes {', '.join(classes[:most])}{rest}"
