# Simulate a small study, and record edgeR's quasi-likelihood tests of it. Run in this directory.
suppressMessages(library(edgeR))
set.seed(1)
samples <- data.frame(dose = rep(c("a", "b", "c"), each = 4), batch = rep(c("x", "y"), 6))
samples$size <- round(runif(12, 0.5, 2) * 1e6)
rownames(samples) <- paste0("s", 1:12)
design <- model.matrix(~ batch + dose, samples)
effects <- cbind(rnorm(600, 4.5, 1.5), rnorm(600, 0, 0.3), matrix(rnorm(1200) * rbinom(1200, 1, 0.25), 600))
means <- t(exp(design %*% t(effects)) * samples$size / 1e6)
counts <- matrix(rnbinom(length(means), mu = means, size = rchisq(600, 8) / 8 / 0.05), 600)
counts[1:10, samples$dose == "c"] <- 0
dimnames(counts) <- list(paste0("g", 1:600), rownames(samples))
fit <- glmQLFit(DGEList(counts, lib.size = samples$size), design)
single <- glmQLFTest(fit, coef = "dosec")$table
joint <- glmQLFTest(fit, coef = c("doseb", "dosec"))$table
tests <- data.frame(
  log_fc = single$logFC, p_value = single$PValue, joint_p_value = joint$PValue,
  residual_df = fit$df.residual.adj, row.names = rownames(counts)
)
write.csv(samples, "samples.csv")
write.csv(counts, gzfile("counts.csv.gz"))
write.csv(signif(tests, 5), gzfile("tests.csv.gz"))
writeLines(c(R.version.string, paste("edgeR", packageVersion("edgeR"))), "versions.txt")
