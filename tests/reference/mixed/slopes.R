# lmerTest's fits with random slopes, of an unbalanced, weighted design.
# Usage, in this directory: Rscript slopes.R
suppressMessages(library(lmerTest))
set.seed(1)
donor <- rep(1:12, sample(3:8, 12, replace = TRUE))
n <- length(donor)
samples <- data.frame(
  donor, pool = sample(5, n, replace = TRUE), arm = sample(c("a", "b", "c"), n, replace = TRUE),
  day = sample(0:9, n, replace = TRUE)
)
gene_count <- 10
weights <- matrix(signif(rlnorm(n * gene_count, 1, 0.8), 4), n)
draw_effect <- function(labels) rnorm(n, sd = sample(c(0, 0.3, 1, 3), 1))[as.integer(factor(labels))]
values <- round(apply(weights, 2, function(w) with(samples, {
  draw_effect(donor) + draw_effect(pool) + draw_effect(paste(donor, arm)) + draw_effect(donor) * day / 3 +
    rnorm(n) / sqrt(w)
})), 4)

# lme4's own tolerance leaves an error of 1e-3 in small components.
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
formulas <- list(
  "arm donor" = y ~ arm + (1 | donor) + (1 | donor:arm),
  "arm donor pool" = y ~ arm + (1 | donor) + (1 | donor:arm) + (1 | pool) + (1 | pool:arm),
  "day donor" = y ~ day + (1 | donor) + (0 + day | donor),
  "day donor pool" = y ~ day + (1 | donor) + (0 + day | donor) + (1 | pool) + (0 + day | pool)
)
fit_gene <- function(gene, model) {
  data <- transform(samples, day = day - mean(day), y = values[, gene], w = weights[, gene])
  formula <- formulas[[model]]
  environment(formula) <- environment()
  row <- signif(coef(summary(lmer(formula, data, weights = w, control = control)))[2, ], 8)
  data.frame(model, gene, log_fc = row[[1]], se = row[[2]], df = row[[3]], p_value = row[[5]])
}
fits <- do.call(rbind, lapply(names(formulas), function(model) do.call(rbind, lapply(1:gene_count, fit_gene, model))))
write.csv(data.frame(samples, value = values, weight = weights), gzfile("slopes_data.csv.gz"), row.names = FALSE)
write.csv(fits, gzfile("slopes_fits.csv.gz"), row.names = FALSE)
