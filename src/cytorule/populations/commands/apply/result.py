"""What `populations apply` found in each sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cytorule.arrays import Floats
from cytorule.findings import Finding, messages
from cytorule.gating import frequencies
from cytorule.gating.frequencies import Cell, Column, FrequencyTable, SampleFrequencies
from cytorule.io.batch import said_once
from cytorule.io.events import Source
from cytorule.io.outputs import Recogniser, csv_bytes, marked
from cytorule.populations.commands.apply import tables
from cytorule.populations.commands.apply.gating import GatedCounts
from cytorule.populations.commands.apply.one_file import GatedFile, Job
from cytorule.populations.methods.gater import Named
from cytorule.populations.model import TRUSTED_F1, PopulationModel
from cytorule.populations.numbering import Numbering
from cytorule.result import FolderResult, Provenance, Table
from cytorule.wording import counted, listing, percent

REVIEW, WORKSPACE = frequencies.REVIEW, "populations.wsp"
REVIEW_HEADINGS = ["rank", "sample", "clarity", "events", "unassigned", "flags", "notes", "output"]


def _is_our_workspace(path: Path) -> bool:
    from cytorule.gating.flowjo.numbered import is_ours  # lxml is slow to import

    return is_ours(path)


@dataclass(frozen=True, eq=False, repr=False)
class AppliedPopulations(FolderResult):
    """A model of populations applied to files.

    Attributes
    ----------
    files, samples
        What was found in each. A file is one sample, unless a column names several.
    review
        The samples in the order in which a person should check them.
    frequencies
        The table of frequencies, with its `headings` and `rows`.
    """

    job: Job
    sources: Sequence[Source]
    files: tuple[GatedFile, ...]
    workspace: bytes | None
    provenance: Provenance

    command: ClassVar[str] = "populations apply"
    outputs: ClassVar[Mapping[str, Recogniser]] = {
        **frequencies.outputs(learnt=True),
        REVIEW: marked(f"^{','.join(REVIEW_HEADINGS)}\n"),
        WORKSPACE: _is_our_workspace,
    }

    @property
    def model(self) -> PopulationModel:
        return self.job.model

    @property
    def samples(self) -> list[GatedCounts]:
        return [sample for file in self.files for sample in file.samples]

    @property
    def review(self) -> list[GatedCounts]:
        return sorted(
            self.samples, key=lambda sample: (not sample.is_flagged, sample.clarity.score, sample.name)
        )

    @property
    def frequencies(self) -> FrequencyTable:
        return FrequencyTable([self._row(sample) for sample in self.samples])

    def _row(self, sample: GatedCounts) -> SampleFrequencies:
        extra: dict[Column, Cell] = {}
        if sample.corrected is not None and self.shows_corrected:
            for path, estimate in zip(self.model.tree.paths, sample.corrected, strict=True):
                extra[path, "Corrected share (%)"] = round(100 * estimate.share, 4)
                extra[path, "Corrected share, lower limit (%)"] = round(100 * estimate.lower, 4)
                extra[path, "Corrected share, upper limit (%)"] = round(100 * estimate.upper, 4)
        extra[Numbering.of(self.model.gater.hierarchy).words[-1], "Count"] = sample.unassigned
        return sample.frequencies.with_extra(extra)

    @property
    def shows_corrected(self) -> bool:
        """Whether the classes overlap so much that the tables have corrected shares."""
        confusion = self.model.confusion
        return confusion is not None and confusion.overlaps and confusion.can_correct

    def dots(self, sample: GatedCounts) -> tuple[Floats, Named]:
        """Return some of a sample's scaled events, read again, with their populations."""
        for source, file in zip(self.sources, self.files, strict=True):
            for index, each in enumerate(file.samples):
                if each is sample:
                    return self.job.dots(source, index)
        raise ValueError(f"{sample.name} is not a sample of this result")

    def headline(self) -> str:
        samples = self.samples
        events, unassigned = sum(each.events for each in samples), sum(each.unassigned for each in samples)
        where = samples[0].name if len(samples) == 1 else f"{len(samples):,} samples"
        populations = counted(int(self.model.gater.hierarchy.scored.sum()), "population")
        text = f"Gated {events:,} events in {where} into {populations}."
        if unassigned:
            text += (
                f" {percent(unassigned / events)} were unlike anything in training, and are left unassigned."
            )
        flagged = sum(each.is_flagged for each in samples)
        if len(samples) == 1:
            return f"{text} It is flagged: check it." if flagged else text
        if flagged:
            text += f" {counted(flagged, 'sample')} {'is' if flagged == 1 else 'are'} flagged."
        return f"{text} Check {self.review[0].name} first."

    def findings(self) -> list[Finding]:
        found = said_once([finding for sample in self.samples for finding in sample.findings], REVIEW)
        titles = self.model.gater.hierarchy.titles
        if untrusted := [titles[each] for each in self.model.untrusted]:
            message = (
                f"In training, the F1 against your own labels was under {TRUSTED_F1} for {listing(untrusted)}, so "
                "their counts are not to be trusted."
            )
            advice = ""
            if self.shows_corrected:
                advice = " Use the corrected shares."
            elif self.model.confusion and self.model.confusion.overlaps:
                advice = (
                    " The shares cannot be corrected, since some classes were not told apart at all. Merge those "
                    "with their neighbours, and fit again."
                )
            found.append(Finding("untrusted_populations", "warning", message + advice))
        return found + self.frequencies.findings()

    def tables(self) -> list[Table]:
        corrected = [tables.corrected(self.model, self.samples)] if self.shows_corrected else []
        return [
            tables.review(self.model, self.review),
            tables.overview(self.model, self.samples),
            *corrected,
            tables.counts(self.model, self.samples),
            tables.numbers(self.model),
        ]

    def contents(self) -> dict[str, bytes]:
        outputs = {sample.name: file.output for file in self.files for sample in file.samples}
        rows = [
            [
                rank,
                each.name,
                round(each.clarity.score, 3),
                each.events,
                each.unassigned,
                ". ".join(messages(each.findings, "flag")),
                ". ".join(messages(each.findings, "warning", "note")),
                outputs[each.name],
            ]
            for rank, each in enumerate(self.review, 1)
        ]
        workspace = {} if self.workspace is None else {WORKSPACE: self.workspace}
        return {**self.frequencies.contents(), REVIEW: csv_bytes([REVIEW_HEADINGS, *rows]), **workspace}

    def fields(self) -> dict[str, Any]:
        files = [
            {"file": file.name, "output": file.output, **self._counts(file.samples)}
            | (
                {"samples": [{"sample": each.name, **self._counts([each])} for each in file.samples]}
                if len(file.samples) > 1
                else {}
            )
            for file in self.files
        ]
        review = [{"sample": each.name, "clarity": each.clarity.score} for each in self.review]
        return {"files": files, "review": review}

    def _counts(self, samples: Sequence[GatedCounts]) -> dict[str, Any]:
        """Return the JSON fields of some samples together."""
        counts = np.sum(
            [[each.events for each in sample.frequencies.populations] for sample in samples], axis=0
        )
        events = sum(sample.events for sample in samples)
        populations = [
            {
                "name": each.name,
                "path": each.path,
                "number": number,
                "events": each.events,
                "of_parent": each.of_parent,
                "of_all": each.of_all,
            }
            for number, each in enumerate(self.model.tree.frequencies(counts.tolist(), events), 1)
        ]
        if len(samples) == 1 and samples[0].corrected is not None:
            for entry, estimate in zip(populations, samples[0].corrected, strict=True):
                entry.update(
                    corrected_share=estimate.share,
                    corrected_lower=estimate.lower,
                    corrected_upper=estimate.upper,
                )
        return {
            "events": events,
            "unassigned": sum(sample.unassigned for sample in samples),
            "not_finite": sum(sample.not_finite for sample in samples),
            "flags": [text for sample in samples for text in messages(sample.findings, "flag")],
            "populations": populations,
        }
