# Simulates a small study and records what edgeR, limma and qvalue make of it.
# Run in this directory: Rscript make.R
suppressMessages({library(edgeR); library(qvalue)})
set.seed(1)
save <- function(table, name) write.csv(table, paste0(name, ".csv"), row.names = FALSE)

n_genes <- 400
group <- factor(rep(c("a", "b", "c"), c(3, 4, 5)))
design <- model.matrix(~ group + age, data.frame(group, age = round(rnorm(12), 2)))
effects <- matrix(rnorm(n_genes * 3, sd = 1.5) * (runif(n_genes) < 0.3), n_genes)[, as.integer(group)]
noise <- matrix(rnorm(n_genes * 12), n_genes) * outer(sqrt(0.4 / rchisq(n_genes, 5)), seq(0.7, 1.6, length = 12))
means <- exp(rnorm(n_genes, 2, 2.3) + effects + noise + rep(rnorm(12, sd = 0.4), each = n_genes))
counts <- matrix(rpois(length(means), means), n_genes, dimnames = list(NULL, paste0("s", 1:12)))
save(counts, "counts")
save(design, "design")

sizes <- sapply(c(tmm = "TMM", tmmwsp = "TMMwsp", rle = "RLE", total = "none"),
                function(method) colSums(counts) * calcNormFactors(counts, method = method))
voomed <- voom(counts, design)
voom_weights <- signif(voomed$weights, 3)
save(voom_weights, "voom_weights")
save(data.frame(
  sizes,
  upper_quartile = apply(counts, 2, quantile, 0.75),
  weight_plain = arrayWeights(voomed$E, design, method = "reml"),
  weight_voom = arrayWeights(voomed$E, design, weights = voom_weights, method = "reml"),
  weight_converged = arrayWeights(voomed$E, design, weights = voom_weights, method = "reml", tol = 1e-14)
), "samples")

fit <- voomLmFit(counts, design)
variance <- fit$sigma^2
moderated <- function(variance, df, robust) {
  fit$sigma <- sqrt(variance)
  fit$df.residual <- rep(df, length.out = n_genes)
  with(eBayes(fit, robust = robust), data.frame(variance = s2.post, df = df.total))
}
# Variances with outliers around a prior that is wide, and around one that is a single value.
outliers <- rep(c(25, 1), c(4, n_genes - 4))
wide <- signif(rf(n_genes, 8, 6) * outliers, 6)
narrow <- signif(qchisq(ppoints(n_genes), 12) / 12, 6)
p <- eBayes(lmFit(voomed, design))$p.value[, "groupc"]
save(data.frame(
  expressed = filterByExpr(counts, group = group),
  df = fit$df.residual, variance, wide, narrow, spiked = narrow * rev(outliers),
  p, adjusted = p.adjust(p, "BH"), storey_q = qvalue(p)$qvalues
), "genes")
save(signif(data.frame(
  variance_plain = moderated(variance, fit$df.residual, FALSE),
  variance_robust = moderated(variance, fit$df.residual, TRUE),
  wide_plain = moderated(wide, 8, FALSE), wide_robust = moderated(wide, 8, TRUE),
  narrow_plain = moderated(narrow, 8, FALSE), spiked_robust = moderated(narrow * rev(outliers), 8, TRUE)
), 10), "moderated")

packages <- c("edgeR", "limma", "qvalue")
writeLines(c(R.version.string, paste(packages, sapply(packages, packageDescription, fields = "Version"))), "versions.txt")
