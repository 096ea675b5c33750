"""fMRI runs from their files to files of betas and reports: some runs together, or a study."""
