# Writes survival.json: what R's survival finds on five of its own tables. Run it in this folder.
library(survival)
tables <- list(
  heart = with(heart, data.frame(
    entry = start, time = stop, status = event, age, year, surgery,
    transplant = as.numeric(transplant == "1"))),
  myeloma = with(myeloma, data.frame(entry, time = futime, status = death, year)),
  cgd = with(cgd, data.frame(
    entry = tstart, time = tstop, status, treat = as.character(treat), age,
    centre = as.character(hos.cat), stratum = as.character(sex), weight = 1 + id %% 3)),
  mgus2 = with(mgus2, data.frame(
    time = ifelse(pstat == 1, ptime, futime), status = ifelse(pstat == 1, 1, 2 * death), age,
    sex = as.character(sex))),
  pbc = with(pbc, data.frame(time, status = c(0, 2, 1)[status + 1], age, bili, albumin))
)
horizons <- list(heart = c(30, 365, 1000), myeloma = c(365, 1826, 3000), cgd = c(100, 200, 300),
                 mgus2 = c(60, 120, 240), pbc = c(1000, 2000, 4000))

answers <- function(name, ties) {
  table <- tables[[name]]
  times <- horizons[[name]]
  if (is.null(table$entry)) table$entry <- 0
  if (is.null(table$weight)) table$weight <- 1
  terms <- setdiff(names(table), c("entry", "time", "status", "stratum", "weight"))
  right <- paste(c(terms, if (!is.null(table$stratum)) "strata(stratum)"), collapse = " + ")
  fit_of <- function(left) {
    coxph(as.formula(paste(left, "~", right)), table, weights = weight, ties = ties, model = TRUE,
          robust = FALSE, control = coxph.control(eps = 1e-11))
  }
  fits <- lapply(seq_len(max(table$status)), function(k) {
    fit_of(sprintf("Surv(entry, time, status == %d)", k))
  })
  rows <- table[c(1, 50, 100), ]
  hazards <- function(fit, row, at) {
    summary(survfit(fit, rows[row, ], se.fit = FALSE), times = at, extend = TRUE)$cumhaz
  }
  found <- list(
    times = times, coef = lapply(fits, function(fit) I(unname(coef(fit)))),
    survival = t(sapply(1:3, function(row) exp(-Reduce(`+`, lapply(fits, hazards, row, times))))),
    zph = unname(cox.zph(fits[[1]], global = FALSE)$table),
    concordance = unname(fits[[1]]$concordance["concordance"])
  )
  base <- basehaz(fits[[1]], centered = FALSE)
  found$baseline <- unname(lapply(split(base, if (is.null(base$strata)) 1 else base$strata),
                                  function(own) own$hazard[findInterval(times, own$time)]))
  # The multi-state curves have Breslow's hazards, whichever rule gave the coefficients.
  if (length(fits) > 1 && ties == "breslow") {
    table$id <- seq_len(nrow(table))
    states <- coxph(as.formula(paste("Surv(time, factor(status)) ~", right)), table, id = id,
                    ties = ties, control = coxph.control(eps = 1e-11))
    found$risk <- t(summary(survfit(states, rows), times = times)$pstate[, , 2])
  }
  found
}
found <- sapply(names(tables), simplify = FALSE, function(name) {
  sapply(c("efron", "breslow"), answers, name = name, simplify = FALSE)
})
found$version <- as.character(packageVersion("survival"))
writeLines(jsonlite::toJSON(found, digits = I(10), auto_unbox = TRUE), "survival.json")
