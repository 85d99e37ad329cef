# Fit one design with an installed EMC2: Rscript emc2.R DIRECTORY DESIGN_ARGUMENTS SEED
#
# Reads DIRECTORY/trials.csv, and writes times.csv, draws.csv and values.csv beside it.
# DESIGN_ARGUMENTS is the R source of the arguments of EMC2::design, other than `data`.

library(EMC2)

arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
set.seed(as.integer(arguments[3]))

# User and system time since R started, with that of finished child processes.
get_cpu_seconds <- function() {
  sum(proc.time()[c("user.self", "sys.self", "user.child", "sys.child")])
}

trials <- read.csv("trials.csv", stringsAsFactors = TRUE)
trials$subjects <- factor(trials$subjects)
model_design <- eval(str2lang(sprintf("design(data = trials, %s)", arguments[2])))
samplers <- make_emc(trials, model_design, type = "diagonal", n_chains = 4)

# `fit` runs all stages in one call, and announces each by a message.
sampling_start <- NULL
record_sampling_start <- function(condition) {
  if (startsWith(conditionMessage(condition), "Running sample stage")) {
    sampling_start <<- get_cpu_seconds()
  }
}
fit_start <- get_cpu_seconds()
result <- withCallingHandlers(fit(samplers, cores_for_chains = 1), message = record_sampling_start)
fit_end <- get_cpu_seconds()
if (is.null(sampling_start)) stop("EMC2::fit gave no message 'Running sample stage'.")

times <- data.frame(
  version = as.character(packageVersion("EMC2")),
  process = fit_end,
  fit = fit_end - fit_start,
  sampling = fit_end - sampling_start
)
write.csv(times, "times.csv", row.names = FALSE)

# A list with one array for each chain, whose last axis is the draw.
get_chains <- function(selection, ...) {
  get_pars(result, selection, stage = "sample", return_mcmc = FALSE, ...)
}
group_means <- get_chains("mu")
group_variances <- get_chains("sigma2")
subject_coefficients <- get_chains("alpha")

# Convert [..., draw] to [draw, quantity].
flatten_draws <- function(draws) t(matrix(draws, ncol = tail(dim(draws), 1)))
draw_tables <- lapply(seq_along(group_means), function(chain) {
  data.frame(
    chain = chain,
    group_mean = flatten_draws(group_means[[chain]]),
    group_sd = sqrt(flatten_draws(group_variances[[chain]])),
    subject_coefficient = flatten_draws(subject_coefficients[[chain]])
  )
})
write.csv(do.call(rbind, draw_tables), "draws.csv", row.names = FALSE)

# Each design cell's values in natural units, at the posterior mean of the coefficients.
map_to_cells <- function(coefficients, level) {
  cbind(level = level, mapped_pars(model_design, coefficients, digits = 6))
}
group_mean <- rowMeans(get_chains("mu", merge_chains = TRUE))
subject_means <- rowMeans(get_chains("alpha", merge_chains = TRUE), dims = 2)
subject_tables <- apply(subject_means, 2, map_to_cells, level = "subject", simplify = FALSE)
values <- do.call(rbind, c(list(map_to_cells(group_mean, "group")), subject_tables))
write.csv(values, "values.csv", row.names = FALSE)
