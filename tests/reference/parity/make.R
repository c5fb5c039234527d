# Simulates a study of 12 donors at three doses, and records what edgeR and limma find in several designs.
# Run in this directory: Rscript make.R
source("voom_limma.R")
library(splines)
set.seed(1)
save <- function(table, name) {
  table <- as.data.frame(table)
  numeric <- sapply(table, is.double)
  table[numeric] <- signif(table[numeric], 9)
  write.csv(table, paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
}

n_genes <- 130
obs <- data.frame(
  donor = rep(sprintf("donor%02d", 1:12), each = 3),
  dose = factor(rep(c("control", "low", "high"), 12), c("control", "low", "high")),
  genotype = factor(rep(c("mutant", "wild"), each = 18)),
  site = rep(rep(c("east", "west"), each = 9), 2),
  batch = sample(rep(c("first", "second"), 18)),
  time = sample(seq(1, 48, by = 0.25), 36),
  pair = rep(sprintf("pair%02d", 1:18), each = 2),
  family = rep(sprintf("family%02d", 1:12), c(9, 6, 3, 3, 3, 3, 2, 2, 2, 1, 1, 1))
)
causes <- model.matrix(~ dose * genotype + batch + scale(time), obs)[, -1]
effects <- matrix(rnorm(n_genes * ncol(causes), sd = 0.6) * (runif(n_genes * ncol(causes)) < 0.2), n_genes)
of_donor <- matrix(rnorm(n_genes * 12), n_genes)[, factor(obs$donor)] * runif(n_genes, 0, 0.45)
spread <- sqrt(0.4 / rchisq(n_genes, 10)) * rep(c(4, 1), c(5, n_genes - 5))  # The first genes are outliers.
noise <- matrix(rnorm(n_genes * 36), n_genes) * outer(spread, sample(seq(0.6, 1.8, length = 36)))
means <- exp(rnorm(n_genes, 4, 1.8) + effects %*% t(causes) + of_donor + noise + rep(rnorm(36, sd = 0.3), each = n_genes))
counts <- matrix(rpois(length(means), means), n_genes, dimnames = list(NULL, sprintf("s%02d", 1:36)))
logged <- log2(counts + 1)
# Only the case "zeros" has genes that one dose switches off.
silenced <- counts
silenced[6:15, obs$dose == "control"] <- 0L
save(obs, "samples")
save(counts, "counts")

run <- function(formula, tests, group = NULL, values = counts, rows = TRUE, ...) {
  voom_limma(values[, rows], model.matrix(formula, obs[rows, ]), tests, group[rows], ...)
}
genotype <- list("wild vs mutant" = "genotypewild")
high <- list("high vs control" = "dosehigh")
doses <- c(list("low vs control" = "doselow"), high, list("dose (F test)" = c("doselow", "dosehigh")))
by_genotype <- function(...) run(~ batch + genotype, genotype, obs$genotype, ...)
by_dose <- function(...) run(~ time + dose, high, obs$dose, ...)
interaction_test <- function(base, rows = TRUE) {
  formula <- ~ relevel(genotype, base) * batch
  last <- tail(colnames(model.matrix(formula, obs)), 1)
  run(formula, list(interaction = last), interaction(obs$genotype, obs$batch), rows = rows)
}
spline_test <- function(formula, rows = TRUE) {
  design <- model.matrix(formula, obs[rows, ])
  spline <- grep("time", colnames(design), value = TRUE)
  run(formula, list(spline = spline), rows = rows, filter_design = cbind(1, design[, spline]))
}

cases <- list(
  two_levels = by_genotype(),
  three_levels = run(~ batch + time + dose, doses, obs$dose),
  continuous = run(~ batch + time, list("time (per unit)" = "time"), filter_design = model.matrix(~ time, obs)),
  paper_options = by_genotype(normalization = "upper_quartile", span = 0.5, filter = FALSE),
  log_input = run(~ batch + dose, doses, values = logged, log_input = TRUE),
  paired = run(~ donor + dose, high, obs$dose),
  contrasts = run(~ time + dose, list("high vs low" = c(dosehigh = 1, doselow = -1),
                                      dosed = c(dosehigh = 0.5, doselow = 0.5)), obs$dose),
  treat = by_dose(min_log_fc = 0.3),
  blocked = run(~ batch + dose, doses, obs$dose, block = obs$donor, correlation = 0.4),
  blocked_unevenly = by_genotype(block = obs$family, correlation = 0.25),
  blocked_negatively = by_genotype(block = obs$pair, correlation = -0.3),
  blocked_treat = by_genotype(block = obs$donor, correlation = 0.4, min_log_fc = 0.3),
  blocked_log_input = by_genotype(values = logged, log_input = TRUE, block = obs$donor, correlation = 0.4),
  zeros = by_dose(values = silenced),
  blocked_zeros = by_dose(values = silenced, block = obs$donor, correlation = 0.4),
  robust = by_genotype(robust = TRUE),
  robust_zeros = by_dose(values = silenced, robust = TRUE),
  sample_weights = by_genotype(sample_weights = TRUE),
  sample_weights_log_input = by_genotype(values = logged, log_input = TRUE, sample_weights = TRUE),
  everything = by_dose(block = obs$donor, correlation = 0.4, sample_weights = TRUE, robust = TRUE, min_log_fc = 0.3),
  interaction = interaction_test("mutant"),
  interaction_reversed = interaction_test("wild"),
  interaction_west = interaction_test("wild", obs$site == "west"),
  interaction_joint = run(~ genotype * dose, list(joint = paste0("genotypewild:dose", c("low", "high"))),
                          interaction(obs$genotype, obs$dose)),
  natural_spline = spline_test(~ batch + ns(time, df = 3)),
  natural_spline_west = spline_test(~ batch + ns(time, df = 3), obs$site == "west"),
  b_spline = spline_test(~ batch + bs(time, df = 4)),
  spline_covariate = run(~ ns(time, df = 3) + genotype, genotype, obs$genotype)
)
columns <- c("contrast", "gene", "log_fc", "stat", "df", "p_value")
dir.create("results", showWarnings = FALSE)
for (name in names(cases)) save(cases[[name]]$tests[columns], file.path("results", name))
save(cases$three_levels$log_cpm, "log_cpm")
save(`colnames<-`(cases$three_levels$weights, colnames(counts)), "weights")
save(`colnames<-`(cases$everything$weights[1:20, ], colnames(counts)), "quality_weights")
save(data.frame(lib_size = cases$three_levels$lib_size, sample_weight = cases$sample_weights$sample_weight), "by_sample")

design <- model.matrix(~ time + dose, obs)
kept <- cases$zeros$tested
save(data.frame(gene = which(kept) - 1, df = voomLmFit(silenced[kept, ], design)$df.residual), "residual_df")

design <- model.matrix(~ batch + genotype, obs)
save(do.call(rbind, lapply(c("donor", "pair", "family", "site"), function(block) {
  consensus <- function(values, ...) duplicateCorrelation(values, design, block = obs[[block]], ...)$consensus
  with(cases$two_levels, data.frame(block, counts = consensus(log_cpm, weights = weights), logged = consensus(logged)))
})), "correlations")

save(removeBatchEffect(cases$three_levels$log_cpm[1:20, ], obs$batch, covariates = obs$time,
                       design = model.matrix(~ dose, obs)), "adjusted")

packages <- c("edgeR", "limma", "statmod")
writeLines(c(R.version.string, paste(packages, sapply(packages, packageDescription, fields = "Version"))), "versions.txt")
