"""Writing a run's betas, trials and settings."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from robust_priors.io.atomic import replacing_together
from robust_priors.io.results import bids_text

if TYPE_CHECKING:
    from robust_priors.fmri import TrialBetas


@dataclass(frozen=True)
class RunFiles:
    """Where a run's outputs go."""

    betas_stem: Path  # its ending follows the input's format
    trials: Path
    settings: Path
    report: Path

    @classmethod
    def plain(cls, folder: Path) -> "RunFiles":
        """Name the files of a folder that holds one run."""
        names = ("betas", "trials.tsv", "settings.json", "report.html")
        return cls(*(folder / name for name in names))

    @classmethod
    def bids(cls, folder: Path, stem: str) -> "RunFiles":
        """Name the files as BIDS derivatives."""
        names = ("betaseries", "trials.tsv", "betaseries.json", "report.html")
        return cls(*(folder / f"{stem}_{name}" for name in names))

    def betas(self, suffix: str) -> Path:
        """Return the path of the betas in one format."""
        return self.betas_stem.with_name(self.betas_stem.name + suffix)


def write_run(
    result: "TrialBetas", files: RunFiles, sources: dict[str, Any], report: str | None
) -> None:
    """Write betas, trials, any report and the settings, whose presence marks a whole set."""
    settings = result.settings | sources | {"notices": result.notices}
    texts = {files.trials: bids_text(result.trials)} | ({files.report: report} if report else {})
    # JSON has no infinity.
    plain = json.loads(json.dumps(settings), parse_constant=lambda _: "inf")
    texts[files.settings] = json.dumps(plain, indent=2) + "\n"
    image = result.to_image()
    with replacing_together([files.betas(result.space.suffix), *texts]) as (betas_path, *others):
        if isinstance(image, pd.DataFrame):
            betas_path.write_text(bids_text(image), encoding="utf-8", newline="")
        else:
            image.to_filename(betas_path)
        for path, text in zip(others, texts.values(), strict=True):
            path.write_text(text, encoding="utf-8", newline="")
