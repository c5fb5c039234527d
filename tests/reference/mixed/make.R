# lmerTest's fits of an unbalanced, weighted design with crossed and nested blocks.
# Usage, in this directory: Rscript make.R
suppressMessages(library(lmerTest))
set.seed(1)
donor <- rep(1:18, sample(1:5, 18, replace = TRUE))
n <- length(donor)
samples <- data.frame(
  donor, family = (donor + 2) %/% 3, pool = sample(7, n, replace = TRUE, prob = 1:7), ill = donor %% 2,
  dose = round(rnorm(n), 3), tissue = sample(c("a", "b", "c"), n, replace = TRUE)
)
n_genes <- 24
weights <- matrix(signif(rlnorm(n * n_genes, 1, 0.8), 4), n)
effect <- function(levels) rnorm(max(levels), sd = sample(c(0, 0.3, 1, 3), 1))[levels]
values <- round(apply(weights, 2, function(w) {
  effect(samples$donor) + effect(samples$pool) + effect(samples$family) + rnorm(n) / sqrt(w)
}), 4)

# lme4's own tolerance leaves an error of 1e-3 in small components.
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
fit_gene <- function(gene, blocks) {
  formula <- reformulate(c("ill", "dose", "tissue", sprintf("(1 | %s)", blocks)), "y")
  data <- cbind(samples, y = values[, gene], w = weights[, gene])
  fit <- lmer(formula, data, weights = w, control = control)
  table <- coef(summary(fit))[c("ill", "dose"), 1:3]
  variances <- as.data.frame(VarCorr(fit))
  # rnacov takes the rows of a joint test as independent in least squares. The df depend on that.
  rows <- diag(5)[c(2, 4, 5), ]
  rows <- solve(t(chol(rows %*% solve(crossprod(getME(fit, "X")), t(rows)))), rows)
  data.frame(
    blocks = paste(blocks, collapse = " "), gene,
    name = c(outer(rownames(table), c("estimate", "se", "df"), paste), variances$grp, "joint F", "joint df", "tissue F"),
    value = signif(c(
      table, variances$vcov, unlist(contest(fit, rows)[c("F value", "DenDF")]),
      anova(fit)["tissue", "F value"]
    ), 8)
  )
}
models <- list("donor", c("pool", "donor"), c("family", "donor"), c("family", "pool", "donor"))
fits <- do.call(rbind, lapply(models, function(blocks) do.call(rbind, lapply(1:n_genes, fit_gene, blocks))))

save <- function(table, name) write.csv(table, gzfile(paste0(name, ".csv.gz")), row.names = FALSE)
for (name in c("samples", "values", "weights", "fits")) save(get(name), name)
writeLines(paste(c("R", "lme4", "lmerTest"), c(format(getRversion()), sapply(c("lme4", "lmerTest"), packageDescription, fields = "Version"))), "versions.txt")
