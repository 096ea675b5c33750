"""Times adelie's cross-validation."""

import adelie
import numpy as np
import scipy.sparse
from problem import X, family, folder, l1_ratio, lambdas, read, report, y

matrix = adelie.matrix.sparse(X) if scipy.sparse.issparse(X) else X
if family == "cox":
    entry = read("entry") if (folder / "entry").exists() else np.zeros_like(y)
    glm = adelie.glm.cox(entry, y, read("event"))
else:
    glm = getattr(adelie.glm, family)(y)
settings = {"alpha": l1_ratio, "early_exit": False, "progress_bar": False}
settings["intercept"] = family != "cox"
depth = lambdas[-1] / lambdas[0]

fit = adelie.grpnet(matrix, glm, lmda_path=lambdas, **settings)
# Its cross-validation leaves out the fit on all rows, and that is not charged to it.
report(
    lambda: adelie.cv_grpnet(matrix, glm, n_folds=10, min_ratio=depth, **settings),
    fit.intercepts,
    fit.betas.toarray(),
)
