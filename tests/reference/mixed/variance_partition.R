# lmerTest's fits of every fifth gene of the data that Hoffman and Schadt (2016) simulated for variancePartition.
# Usage, in this directory: Rscript variance_partition.R DATA_DIRECTORY
suppressMessages(library(lmerTest))
directory <- commandArgs(TRUE)[1]
values <- read.csv(file.path(directory, "expression.csv.gz"), row.names = 1)
samples <- read.csv(file.path(directory, "samples.csv"), row.names = 1)[colnames(values), ]
control <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10), check.conv.singular = "ignore")
fits <- lapply(rownames(values)[seq(1, nrow(values), 5)], function(gene) {
  samples$y <- unlist(values[gene, ])
  fit <- lmer(y ~ Age + (1 | Individual) + (1 | Tissue) + (1 | Batch), samples, control = control)
  variances <- as.data.frame(VarCorr(fit))
  numbers <- setNames(c(coef(summary(fit))["Age", 1:3], variances$vcov), c("log_fc", "se", "df", variances$grp))
  data.frame(gene, t(signif(numbers, 8)))
})
write.csv(do.call(rbind, fits), gzfile("variance_partition.csv.gz"), row.names = FALSE)
