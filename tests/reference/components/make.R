# Simulates log expression with three batches, and works out with prcomp, aov, t.test and MASS::lda what
# tl.batch_genes and tl.covariate_association should find. Run from this directory: Rscript make.R
set.seed(1)
n <- 24
genes <- 200
samples <- data.frame(
  batch = factor(rep(c("a", "b", "c"), c(10, 8, 6))), outcome = factor(rep(c("no", "yes"), n / 2)),
  age = round(rnorm(n, 50, 10))
)
effect <- function(columns, sd) replace(numeric(genes), columns, rnorm(length(columns), sd = sd))
values <- matrix(rnorm(n * genes, 6, 0.5), n) +
  outer(samples$batch == "b", effect(1:40, 1)) + outer(samples$batch == "c", effect(20:70, 2)) +
  outer(samples$outcome == "yes", effect(60:100, 1.2)) + outer(samples$age - 50, effect(90:120, 0.05))
values <- round(values, 2)

pca <- prcomp(values)
scores <- pca$x[, 1:(n - 1)]
anova_of <- function(term) t(apply(scores, 2, function(score) {
  table <- summary(aov(score ~ term))[[1]]
  c(r2 = table[1, "Sum Sq"] / sum(table[, "Sum Sq"]), p_value = table[1, "Pr(>F)"])
}))
components <- data.frame(
  sd = pca$sdev[1:(n - 1)], variance_share = (pca$sdev^2 / sum(pca$sdev^2))[1:(n - 1)],
  batch = anova_of(samples$batch), outcome = anova_of(samples$outcome), age = anova_of(samples$age)
)
components$is_batch <- components$batch.p_value < 0.1 & components$outcome.p_value > 0.2
components$is_biology <- components$outcome.p_value < 0.1
discriminants <- MASS::lda(scores[, 1:(n - 4)], samples$batch)$scaling
components$lda <- c(rowSums(abs(discriminants)), rep(0, 3))

score_of <- function(chosen) {
  apply(abs(pca$rotation[, which(chosen), drop = FALSE]), 1, weighted.mean, components$variance_share[chosen])
}
by_gene <- data.frame(batch_score = score_of(components$is_batch), biology_score = score_of(components$is_biology))
by_gene$ratio <- by_gene$batch_score / (by_gene$biology_score + median(by_gene$biology_score))
shares <- t(apply(values, 2, function(y) {
  dropped <- drop1(lm(y ~ batch + outcome + age, samples))
  c(
    marginal = sapply(samples, function(term) summary(lm(y ~ term))$r.squared),
    c(unique = setNames(dropped[-1, "Sum of Sq"], names(samples)), residual = dropped[1, "RSS"]) / sum((y - mean(y))^2)
  )
}))

pure <- scores[, components$is_batch, drop = FALSE]
one_vs_rest <- t(sapply(levels(samples$batch), function(level) {
  own <- samples$batch == level
  c(
    mean_distance = mean(apply(pure, 2, function(x) abs(mean(x[own]) - mean(x[!own])) / sd(x))),
    n_significant = sum(apply(pure, 2, function(x) t.test(x[own], x[!own])$p.value < 0.05))
  )
}))

save <- function(table, name) write.csv(table, name, row.names = FALSE, quote = FALSE)
save(values, "values.csv")
save(cbind(samples, signif(scores[, 1:3], 10)), "samples.csv")
save(components, "components.csv")
save(signif(cbind(by_gene, shares, pca$rotation[, 1:3]), 10), "genes.csv")
save(one_vs_rest, "one_vs_rest.csv")
writeLines(c(R.version.string, paste("MASS", packageVersion("MASS"))), "versions.txt")
