# Records limma's confidence intervals for the study in ../parity. Run in this directory: Rscript make.R
suppressMessages(library(edgeR))
counts <- as.matrix(read.csv("../parity/counts.csv"))
design <- model.matrix(~ batch + genotype, read.csv("../parity/samples.csv"))
intervals <- function(case, values, robust = FALSE) {
  fit <- eBayes(lmFit(values, design), robust = robust)
  table <- topTable(fit, "genotypewild", Inf, confint = TRUE, sort.by = "none")
  data.frame(case, log_fc_low = signif(table$CI.L, 9), log_fc_high = signif(table$CI.R, 9))[1:30, ]
}
voomed <- voom(counts, design, colSums(counts), span = 0.5)
cases <- rbind(intervals("counts", voomed), intervals("robust", log2(counts + 1), robust = TRUE))
write.csv(cases, "intervals.csv", row.names = FALSE, quote = FALSE)
writeLines(paste("limma", packageVersion("limma")), "versions.txt")
