# Times cv.glmnet on the problem that paths.py wrote into a folder.
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
family <- arguments[2]
alpha <- as.numeric(arguments[3])
read <- function(name) {
  path <- file.path(folder, name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read("y")
lambda <- read("lambda")
X <- if (file.exists(file.path(folder, "X"))) {
  matrix(read("X"), nrow = length(y), byrow = TRUE)
} else {
  starts <- read("starts")
  Matrix::sparseMatrix(read("rows") + 1, p = starts, x = read("values"),
                       dims = c(length(y), length(starts) - 1))
}
rows <- length(y)
if (file.exists(file.path(folder, "entry"))) {
  y <- survival::Surv(read("entry"), y, read("event"))
} else if (family == "cox") {
  y <- survival::Surv(y, read("event"))
}

times <- c()
while (sum(times) < 2) {
  # R's clock counts milliseconds, so quick fits are timed ten at a time.
  calls <- if (rows * ncol(X) < 1e4) 10 else 1
  used <- system.time(for (i in seq_len(calls)) {
    fit <- cv.glmnet(X, y, family = family, alpha = alpha, lambda = lambda, nfolds = 10)
  })
  times <- c(times, used[["user.self"]] + used[["sys.self"]])
}
# A multinomial fit has a matrix for each class.
found <- coef(fit$glmnet.fit)
if (family == "cox") found <- rbind(0, as.matrix(found))
coefficients <- as.vector(do.call(rbind, lapply(if (is.list(found)) found else list(found), as.matrix)))
writeBin(c(min(times) / calls, coefficients), file.path(folder, "result"))
