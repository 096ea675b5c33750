"""Estimating some runs together, and writing their betas, trials, settings and report."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from robust_priors import __version__
from robust_priors.batch.modelling import Modelling
from robust_priors.fmri.fitting import Choices
from robust_priors.fmri.images import shared_mask
from robust_priors.fmri.participant import participant_betas
from robust_priors.fmri.result import TrialBetas
from robust_priors.fmri.run import Preparation
from robust_priors.fmri.sources import Source
from robust_priors.io.atomic import check_outputs, make_folder
from robust_priors.io.betas import RunFiles, write_run
from robust_priors.tables.conventions import as_words


@dataclass(frozen=True)
class Processor:
    """How every set of runs is treated. It travels to a cluster's workers."""

    modelling: Modelling
    report: bool
    n_jobs: int | None = None  # threads for the voxels

    def process(
        self, sources: Sequence[Source], masks: Sequence[Path], files: RunFiles, *, listed: bool
    ) -> TrialBetas:
        """Estimate some runs in the voxels that all `masks` have, and write the result."""
        keys = "bold", "events", "confounds"
        inputs = {key: [getattr(source, key) for source in sources] for key in keys}
        inputs["mask"] = list(masks) or [None]
        paths = [path for each in inputs.values() for path in each]
        outputs = [files.trials, files.settings, files.report]
        check_outputs(outputs if files.settings.parent.is_dir() else [], paths)
        result = self._estimate(sources, shared_mask(masks) if masks else None, listed)
        make_folder(files.settings.parent)
        betas, stem = files.betas(result.space.suffix), files.betas_stem
        check_outputs([betas], paths)

        names = {key: [path and path.name for path in each] for key, each in inputs.items()}
        earlier, page = set(stem.parent.glob(f"{glob.escape(stem.name)}.*")), None
        if self.report:
            # Imported here so that matplotlib loads only if there is something to draw.
            from robust_priors.report.run_quality import run_page

            more = f" and {len(sources) - 1} more" * (len(sources) > 1)
            page = run_page(result, names["bold"][0] + more)
        else:
            earlier.add(files.report)
        for path in sorted(earlier - {betas, files.settings, *paths}):
            if path.exists():
                result.notices.append(f"{path} is left as it was, so it describes earlier betas.")
        named = {key: each if listed or len(each) > 1 else each[0] for key, each in names.items()}
        trials = as_words(self.modelling.trials) or None
        given = {"trials": trials, "sources": named, "version": __version__}
        write_run(result, files, given, page)
        return result

    def _estimate(self, sources: Sequence[Source], mask: Any, listed: bool) -> TrialBetas:
        chosen: dict[str, list[str]] = {}
        for entry in as_words(self.modelling.trials):
            column, value = entry.split("=", 1) if "=" in entry else ("trial_type", entry)
            chosen.setdefault(column, []).append(value)
        settings: dict[str, Any] = vars(self.modelling) | {"trials": chosen or None}
        shared = {key: settings[key] for key in ("censor", "trials", "t_r")}
        return participant_betas(
            [replace(source, mask=mask, **shared) for source in sources],
            Preparation(*(settings[field.name] for field in fields(Preparation))),
            Choices(*(settings[field.name] for field in fields(Choices))),
            listed=listed,
            n_jobs=self.n_jobs,
        )
