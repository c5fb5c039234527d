# One whole analysis with edgeR and limma, for make.R and for the tests that run R themselves.
suppressMessages(library(edgeR))

# `values` is genes x samples. Each of the named `tests` is one column of the design (t), several (F), or
# named weights of columns (t). `group` is for the gene filter, or `filter_design` if the primary is numeric.
voom_limma <- function(values, design, tests, group = NULL, normalization = "TMM", span = NULL, filter = TRUE,
                       filter_design = NULL,
                       log_input = FALSE, block = NULL, correlation = NULL, sample_weights = FALSE,
                       robust = FALSE, min_log_fc = 0) {
  out <- list(tested = rep(TRUE, nrow(values)))
  if (log_input) {
    voomed <- list(E = values)
    if (sample_weights) voomed$weights <- out$sample_weight <- arrayWeights(values, design, method = "reml")
    zeros <- array(FALSE, dim(values))
  } else {
    if (is.null(group) && is.null(filter_design)) group <- rep(1, ncol(values))
    out$tested <- if (filter) filterByExpr(values, filter_design, group) else rowSums(values) > 0
    counts <- values[out$tested, ]
    out$lib_size <- library_sizes(if (filter) counts else values, normalization)
    if (is.null(span)) span <- min(1, 0.3 + 0.7 * (50 / nrow(counts))^(1 / 3))
    weigh <- if (sample_weights) function(...) voomWithQualityWeights(..., method = "reml") else voom
    voomed <- weigh(counts, design, out$lib_size, block = block, correlation = correlation, span = span)
    out$sample_weight <- voomed$targets$sample.weights
    out$log_cpm <- voomed$E
    out$weights <- voomed$weights
    poisson <- glmFit(counts, design, dispersion = 0, lib.size = out$lib_size, prior.count = 0)
    zeros <- counts == 0 & poisson$fitted.values < 1e-4
  }
  fit_with <- function(design, rows = TRUE, y = voomed$E) {
    weights <- if (is.matrix(voomed$weights)) voomed$weights[rows, , drop = FALSE] else voomed$weights
    lmFit(y[rows, , drop = FALSE], design, weights = weights, block = block, correlation = correlation)
  }
  moderate <- function(fit) {
    # Zeros that the model fits exactly say nothing about the variance (Lun and Smyth 2017).
    rows <- which(rowSums(zeros) > 0)
    if (length(rows)) {
      without <- suppressWarnings(fit_with(design, rows, replace(voomed$E, zeros, NA)))
      fit$sigma[rows] <- without$sigma
      fit$df.residual[rows] <- without$df.residual
    }
    if (min_log_fc > 0) treat(fit, lfc = min_log_fc, robust = robust) else eBayes(fit, robust = robust)
  }
  full <- fit_with(design)
  moderated <- moderate(full)
  rss <- function(fit) fit$sigma^2 * fit$df.residual

  # limma approximates contrasts and F tests under weights, so these take the exact way round.
  run_test <- function(test) {
    if (is.character(test) && length(test) > 1) {
      null <- fit_with(design[, !colnames(design) %in% test, drop = FALSE])
      stat <- (rss(null) - rss(full)) / length(test) / moderated$s2.post
      p_value <- pf(stat, length(test), moderated$df.total, lower.tail = FALSE)
      return(data.frame(log_fc = NA, se = NA, stat, p_value))
    }
    fit <- moderated
    if (is.numeric(test)) {
      contrast <- replace(numeric(ncol(design)), match(names(test), colnames(design)), test)
      fit <- moderate(fit_with(contrastAsCoef(design, contrast)$design))
      test <- 1
    }
    data.frame(log_fc = fit$coefficients[, test], se = fit$stdev.unscaled[, test] * sqrt(fit$s2.post),
               stat = fit$t[, test], p_value = fit$p.value[, test])
  }
  out$tests <- do.call(rbind, lapply(names(tests), function(contrast) {
    table <- run_test(tests[[contrast]])
    data.frame(contrast, gene = which(out$tested) - 1, table, df = moderated$df.total,
               adj_p_value = p.adjust(table$p_value, "BH"), row.names = NULL)
  }))
  out
}

library_sizes <- function(counts, normalization) {
  if (normalization == "upper_quartile") return(apply(counts, 2, quantile, 0.75))
  colSums(counts) * calcNormFactors(counts, method = normalization)
}
