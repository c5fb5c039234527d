# The R peers. Reads lines of "peer<TAB>directory<TAB>genes", and answers each with the seconds of one call.
# A peer prepares its input, and returns the function that is timed.

read_input <- function(directory) {
  path <- function(name) file.path(directory, name)
  read_matrix <- function(name, type, bytes, n_samples) {
    matrix(readBin(path(name), type, file.size(path(name)) / bytes), ncol = n_samples)
  }
  samples <- read.csv(path("samples.csv"), row.names = 1, stringsAsFactors = TRUE)
  roles <- read.csv(path("roles.csv"))
  c(split(roles$column, roles$role), list(
    directory = directory,
    samples = samples,
    counts = read_matrix("counts.bin", "integer", 4, nrow(samples)),
    markers = read_matrix("markers.bin", "double", 8, nrow(samples))
  ))
}

build_design <- function(input, terms = c(input$primary, input$covariates)) {
  model.matrix(reformulate(terms), input$samples)
}
compute_log_cpm <- function(input) t(log2(t(input$counts + 0.5) / (input$samples$library + 1) * 1e6))
fit_voom <- function(input, design, ...) {
  limma::voom(input$counts, design, lib.size = input$samples$library, span = 0.5, ...)
}
adjust_p_values <- function(fit) p.adjust(limma::eBayes(fit)$p.value[, 2], "BH")

prepare_surrogates <- function(method) function(input) {
  values <- compute_log_cpm(input)
  design <- build_design(input, input$primary)
  function() {
    set.seed(1)
    capture.output(sva::sva(values, design, method = method))
  }
}

# Shabalin 2012: correlations of residuals by matrix products, and p-values only beyond the threshold.
prepare_scan <- function(input, markers) {
  values <- t(compute_log_cpm(input))
  design <- build_design(input, input$covariates)
  function() {
    basis <- qr.Q(qr(design))
    standardize <- function(x) {
      x <- x - basis %*% crossprod(basis, x)
      x / rep(sqrt(colSums(x^2)), each = nrow(x))
    }
    df <- nrow(design) - ncol(design) - 1
    critical <- 1 / sqrt(1 + df / qt(1e-5 / 2, df)^2)
    standard_markers <- standardize(markers)
    at_once <- max(1e6 %/% ncol(markers), 200)
    lapply(seq(1, ncol(values), by = at_once), function(start) {
      genes <- start:min(start + at_once - 1, ncol(values))
      r <- abs(crossprod(standardize(values[, genes, drop = FALSE]), standard_markers))
      hits <- which(r > critical)
      list(best = max.col(r, "first"), hits = hits, p = 2 * pt(-sqrt(df / (r[hits]^-2 - 1)), df))
    })
  }
}

peers <- list(
  voom = function(input) {
    design <- build_design(input)
    function() fit_voom(input, design)
  },
  model = function(input) {
    design <- build_design(input)
    function() adjust_p_values(limma::lmFit(fit_voom(input, design)))
  },
  # By REML, as in rnacov.
  weighted_model = function(input) {
    design <- build_design(input)
    function() {
      voom <- limma::voomWithQualityWeights(input$counts, design, lib.size = input$samples$library, method = "reml")
      adjust_p_values(limma::lmFit(voom))
    }
  },
  correlation = function(input) {
    design <- build_design(input)
    voom <- fit_voom(input, design)
    function() limma::duplicateCorrelation(voom, design, block = input$samples[[input$block]])
  },
  # The correlation is estimated once, as in rnacov.
  blocked_model = function(input) {
    design <- build_design(input)
    block <- input$samples[[input$block]]
    function() {
      voom <- fit_voom(input, design)
      correlation <- limma::duplicateCorrelation(voom, design, block = block)$consensus.correlation
      voom <- fit_voom(input, design, block = block, correlation = correlation)
      adjust_p_values(limma::lmFit(voom, block = block, correlation = correlation))
    }
  },
  # A backward pass fits ever fewer terms. These are the middle fits of its four quarters.
  four_fits = function(input) {
    pseudo <- c("z1", "z2", "z3")
    set.seed(1)
    input$samples[pseudo] <- matrix(rnorm(3 * nrow(input$samples)), ncol = 3)
    terms <- c(input$candidates, pseudo)
    sizes <- ceiling(length(terms) * c(1, 3, 5, 7) / 8)
    designs <- lapply(sizes, function(size) build_design(input, c(input$primary, head(terms, size))))
    function() for (design in designs) limma::eBayes(limma::lmFit(fit_voom(input, design)))
  },
  full_model = function(input) {
    design <- build_design(input, c(input$primary, input$candidates))
    function() {
      kept <- edgeR::filterByExpr(input$counts, group = input$samples[[input$primary]])
      counts <- edgeR::calcNormFactors(edgeR::DGEList(input$counts[kept, ]))
      adjust_p_values(limma::lmFit(limma::voom(counts, design)))
    }
  },
  # Every perturbation against the control, which is the first level, and the F test of all of them.
  screen = function(input) {
    design <- build_design(input)
    tested <- attr(design, "assign") == 1
    function() {
      kept <- edgeR::filterByExpr(input$counts, group = input$samples[[input$primary]])
      counts <- edgeR::calcNormFactors(edgeR::DGEList(input$counts[kept, ]))
      fit <- limma::eBayes(limma::lmFit(limma::voom(counts, design))[, tested])
      apply(cbind(fit$p.value, fit$F.p.value), 2, p.adjust, "BH")
    }
  },
  count_model = function(input) {
    design <- build_design(input)
    function() {
      fit <- edgeR::glmQLFit(edgeR::DGEList(input$counts, lib.size = input$samples$library), design)
      p.adjust(edgeR::glmQLFTest(fit, coef = 2)$table$PValue, "BH")
    }
  },
  # One pass of a selection. The candidates leave from the last to the first, with the pseudo-variables among them.
  backward_pass = function(input) {
    set.seed(1)
    pseudo <- c("z1", "z2", "z3")
    input$samples[pseudo] <- matrix(rnorm(3 * nrow(input$samples)), ncol = 3)
    terms <- input$candidates
    for (each in 1:3) terms <- append(terms, pseudo[each], length(input$candidates) - 2 * each + 1)
    input$samples$library <- apply(input$counts, 2, quantile, 0.75)
    function() for (size in rev(seq_along(terms))) {
      design <- build_design(input, c(input$primary, head(terms, size)))
      limma::eBayes(limma::lmFit(fit_voom(input, design)))
    }
  },
  # What dream does for each gene. Its voom is not timed.
  lmer = function(input) {
    voom <- fit_voom(input, build_design(input))
    formula <- reformulate(c(input$primary, input$covariates, "(1 | donor)", "(1 | pool)"), "y")
    function() for (gene in seq_len(nrow(voom))) {
      data <- cbind(input$samples, y = voom$E[gene, ], w = voom$weights[gene, ])
      coef(summary(lmerTest::lmer(formula, data, weights = w)))
    }
  },
  irw = prepare_surrogates("irw"),
  two_step = prepare_surrogates("two-step"),
  log_cpm = function(input) function() {
    totals <- colSums(input$counts)
    factors <- edgeR::calcNormFactors(input$counts, lib.size = totals)
    edgeR::cpm(input$counts, lib.size = totals * factors, log = TRUE)
  },
  filter = function(input) function() {
    input$counts[edgeR::filterByExpr(input$counts, group = input$samples[[input$primary]]), ]
  },
  components = function(input) {
    values <- t(compute_log_cpm(input))
    function() {
      scores <- prcomp(values, rank. = min(50, nrow(values) - 1))$x
      for (column in input$samples[c(input$batch, input$primary)]) summary(aov(scores ~ column))
    }
  },
  scan = function(input) prepare_scan(input, t(input$markers)),
  genome_scan = function(input) {
    set.seed(1)
    prepare_scan(input, matrix(rbinom(nrow(input$samples) * 20000, 2, 0.3), ncol = 20000))
  },
  remove_effects = function(input) {
    values <- compute_log_cpm(input)
    covariates <- build_design(input, input$covariates)[, -1]
    design <- build_design(input, input$primary)
    function() limma::removeBatchEffect(values, covariates = covariates, design = design)
  },
  log_ratios = function(input) function() {
    values <- log2(input$counts[1:200, ] + 0.5)
    values[rep(1:180, each = 20), ] - values[rep(181:200, 180), ]
  }
)

time_call <- function(peer, input, n_genes) {
  if (n_genes < nrow(input$counts)) input$counts <- input$counts[seq_len(n_genes), ]
  call <- peers[[peer]](input)
  gc()
  start <- Sys.time()
  call()
  as.numeric(Sys.time() - start, units = "secs")
}

describe_error <- function(error) {
  if (inherits(error, "packageNotFoundError")) "missing" else gsub("\\s+", " ", conditionMessage(error))
}

requests <- file("stdin", "r")
input <- NULL
while (length(line <- readLines(requests, 1))) {
  request <- strsplit(line, "\t")[[1]]
  if (!identical(input$directory, request[2])) input <- read_input(request[2])
  answer <- tryCatch(
    suppressMessages(suppressWarnings(time_call(request[1], input, as.integer(request[3])))),
    error = describe_error
  )
  cat("\nanswer:", answer, "\n")
  flush(stdout())
}
