# Simulates log intensities with missing values, and writes limma's t statistics. Run in this directory.
library(limma)
set.seed(1)
group <- factor(rep(c("a", "b", "c"), each = 4))
samples <- data.frame(group, age = round(rnorm(12), 2), donor = paste0("d", rep(1:4, 3)))
means <- rnorm(80, 24, 2)
sds <- sqrt(0.4 * exp((24 - means) / 3) / rchisq(80, 4))
values <- round(means + sds * matrix(rnorm(80 * 12), 80) + rep(rnorm(12, 0, 0.3), each = 80), 2)
complete <- values
values[runif(length(values)) < plogis(22.5 - values) + 0.1] <- NA
values[1, group == "a"] <- NA
complete <- complete[rowSums(!is.na(values)) > 0, ]
values <- values[rowSums(!is.na(values)) > 0, ]

test <- function(y, trend = FALSE, formula = ~ 0 + group, ...) {
  design <- model.matrix(formula, samples)
  fit <- lmFit(y, design, ...)
  fit <- if (colnames(design)[1] == "groupa") contrasts.fit(fit, c(-1, 1, 0))[, 1] else fit[, "age"]
  eBayes(fit, trend = trend, legacy = TRUE)$t[, 1]
}
medians <- apply(complete, 2, median)
statistics <- data.frame(
  plain = test(values),
  trend = test(values, trend = TRUE),
  median = test(sweep(complete, 2, medians - mean(medians))),
  quantile = test(normalizeQuantiles(complete)),
  slope = test(values, formula = ~ group + age),
  correlation = test(values, formula = ~ age, block = samples$donor, correlation = 0.3)
)
write.csv(samples, "samples.csv", row.names = FALSE)
write.csv(complete, "complete.csv", row.names = FALSE)
write.csv(values, "values.csv", row.names = FALSE)
write.csv(signif(statistics, 10), "statistics.csv", row.names = FALSE)
writeLines(c(R.version.string, paste("limma", packageVersion("limma"))), "versions.txt")
