# Run edgeR's quasi-likelihood pipeline on each CSV file given, and overwrite the file with the results.
# A file has a row for each sample: its group, and then its counts.
suppressMessages(library(edgeR))
for (path in commandArgs(trailingOnly = TRUE)) {
  rows <- strsplit(readLines(path), ",")
  group <- factor(sapply(rows, `[`, 1))
  counts <- DGEList(sapply(rows, function(row) as.numeric(row[-1])))
  counts <- normLibSizes(counts[filterByExpr(counts, group = group), , keep.lib.sizes = FALSE])
  test <- glmQLFTest(glmQLFit(counts, model.matrix(~group)))
  write.csv(topTags(test, n = Inf, sort.by = "none")$table, path)
}
message("edgeR ", packageVersion("edgeR"))
