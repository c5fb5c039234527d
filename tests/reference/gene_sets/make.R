# Records what limma's camera and fry make of the study in ../statistics, with and without voom's weights.
# Run in this directory: Rscript make.R
suppressMessages(library(edgeR))
set.seed(1)
counts <- as.matrix(read.csv("../statistics/counts.csv"))
columns <- read.csv("../statistics/design.csv")
design <- cbind(1, age = columns$age, is_c = columns$groupc)
# Without zeros, no gene loses degrees of freedom.
genes <- which(apply(counts, 1, min) > 0)
voomed <- voom(DGEList(counts[genes, ], lib.size = colSums(counts[genes, ])), design, span = 0.5)
ranked <- order(eBayes(lmFit(voomed, design))$t[, 3])
left <- residuals(lmFit(voomed, design), voomed)
index <- list(
  lowest = ranked[1:25], highest = rev(ranked)[seq(1, 60, 2)], correlated = order(left[, 2])[1:40],
  small = sample(length(genes), 5), large = sample(length(genes), 150)
)
signs <- lapply(index, function(set) data.frame(set, weight = round(rnorm(length(set), 0.5), 3)))
members <- do.call(rbind, signs)
write.csv(data.frame(source = rep(names(index), lengths(index)), target = genes[members$set] - 1,
                     weight = members$weight), "net.csv", row.names = FALSE)

tests_of <- function(y, input) {
  tests <- list(
    camera = camera(y, index, design, inter.gene.cor = NA, sort = FALSE),
    fixed = camera(y, index, design, sort = FALSE),
    fry = fry(y, index, design, standardize = "none", sort = "none"),
    weighted = fry(y, signs, design, standardize = "none", sort = "none")
  )
  do.call(rbind, lapply(names(tests), function(test) with(tests[[test]], data.frame(
    input, test, gene_set = names(index), n_genes = NGenes, direction = tolower(Direction),
    gene_correlation = if (test == "camera") Correlation else NA, p_value = PValue, adj_p_value = FDR
  ))))
}
write.csv(rbind(tests_of(voomed, "counts"), tests_of(voomed$E, "logs")), "tests.csv", row.names = FALSE)
writeLines(c(R.version.string, paste("limma", packageVersion("limma"))), "versions.txt")
