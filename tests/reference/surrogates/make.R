# Simulates a small log-expression matrix and records what R's sva makes of it.
# Run from this directory: Rscript make.R
suppressMessages(library(sva))
set.seed(1)
n <- 16
genes <- 600
samples <- data.frame(group = rep(0:1, each = n / 2), age = round(rnorm(n), 2))
hidden <- cbind(0.8 * samples$group + rnorm(n), rnorm(n))
effect <- function(rows, sd) replace(numeric(genes), rows, rnorm(length(rows), sd = sd))
values <- rnorm(genes, 6, 2) +
  outer(effect(1:120, 1.5), samples$group) + outer(effect(seq(1, genes, 5), 0.5), samples$age) +
  outer(effect(80:400, 0.8), hidden[, 1]) + outer(effect(300:520, 0.7), hidden[, 2]) +
  matrix(rnorm(genes * n), genes) * runif(genes, 0.3, 0.8)
values <- round(values, 2)
control <- seq_len(genes) %in% 330:389

design <- model.matrix(~ age + group, samples)
null_design <- model.matrix(~age, samples)
irw <- sva(values, design, null_design, n.sv = 2)
supervised <- sva(values, design, null_design, n.sv = 2, controls = as.numeric(control), method = "supervised")

save <- function(table, name) write.csv(table, name, row.names = FALSE, quote = FALSE)
save(values, "values.csv")
save(cbind(samples, irw = signif(irw$sv, 10), supervised = signif(supervised$sv, 10)), "samples.csv")
save(data.frame(control = as.integer(control), weight = round(irw$pprob.gam * (1 - irw$pprob.b), 5)), "genes.csv")
save(data.frame(
  permutation = num.sv(values, design, method = "be"),
  asymptotic = num.sv(values, design, method = "leek"),
  sva_version = as.character(packageVersion("sva"))
), "counts.csv")
