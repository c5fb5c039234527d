// Links the menu of comparisons, the plots of all genes, the table of results and the views of one gene.

// The rows are sorted by p-value. The codes of `variable` index the genes, and those of `contrast` the tests.
class ResultTable extends Table {
  constructor(element, explorer) {
    super(element);
    this.explorer = explorer;
  }

  addFilters() {
    const { log_fc: change, discovery } = this.byKey;
    super.addFilters(this.columns.filter(({ key, hasMenu }) => hasMenu && key !== "contrast" && key !== "group"));
    this.searched = this.searched.filter(({ key }) => key === "variable" || key === "symbol");
    this.addMenu("show", [
      ["discoveries", (row) => discovery.values[row]],
      ["positive changes", (row) => change.values[row] > 0],
      ["negative changes", (row) => change.values[row] < 0],
    ]);
    this.allTests = Object.assign(this.addControl("input", "all_comparisons", "All comparisons"), { type: "checkbox" });
    this.allTests.parentElement.hidden = this.explorer.data.tests.length === 1;
  }

  getScope() {
    const rows = this.allTests.checked ? this.allRows : this.explorer.testRows;
    if (!this.geneSet) return rows;
    const { weights, sign } = this.geneSet;
    const getWeight = (row) => weights.get(this.byKey.variable.values[row]);
    return sortRows(filterRows(rows, getWeight), (row) => -sign * getWeight(row) * this.byKey.stat.values[row]);
  }

  update() {
    this.view.columns(["contrast:name", "group:name"]).visible(this.allTests.checked, false);
    super.update();
    this.explorer.drawGenes();
  }

  // Tells apart the names that are unknown, untested, unchanged, or hidden by the filters.
  classifyMatches(matches, unfiltered) {
    if (!matches.length) return [];
    const { variable, discovery, p_value: pValue, observed_in: observed } = this.byKey;
    const { test, data } = this.explorer;
    const rowsByGene = Map.groupBy(unfiltered, (row) => variable.values[row]);
    const shownGenes = new Set(Array.from(this.rows, (row) => variable.values[row]));
    const classify = ({ exact, partial }) => {
      if (!exact.length) return [partial.length ? "Matched as part of a name" : "Not in the data"];
      const rows = exact.flatMap(({ code }) => rowsByGene.get(code) ?? []);
      if (!rows.length && this.geneSet) return ["Not among the set's tested members"];
      if (!rows.length && test.isTruncated) return ["Not tested, or beyond the rows that the page has"];
      const isOneSided = rows.some((row) => observed?.labels[observed.values[row]].endsWith("only"));
      if (!rows.some((row) => pValue.values[row] >= 0)) return [isOneSided ? "Observed in one group only, so not tested" : "Not tested"];
      const significant = `Significant at ${data.level}${this.allTests.checked ? " in some comparison" : ""}`;
      const status = rows.some((row) => discovery.values[row]) ? significant : "Tested, no significant change";
      return exact.some(({ code }) => shownGenes.has(code)) ? [status] : [status, "Hidden by the filters"];
    };
    return matches.flatMap((match) => classify(match).map((status) => [status, match.term]));
  }

  showMatches(statuses) {
    super.showMatches(statuses);
    const query = normalizeText(this.find("textarea").value);
    for (const { name, select } of query.length > 2 ? this.explorer.findGeneSets(query) : []) {
      appendElement("button", this.find(".matches"), `Gene set: ${name}`).onclick = select;
    }
  }
}

class Explorer {
  constructor(element) {
    this.element = element;
    this.find = (selector) => element.querySelector(selector);
    this.data = readJson(element);
    this.table = new ResultTable(this.find(".data-table"), this);
    this.table.onSelect = (row) => this.selectGene(this.table.byKey.variable.values[row], true);
    this.geneView = new GeneView(this.find(".gene"), this.data, this.table, (index) => this.selectTest(index));
    this.plots = [".volcano", ".ma"].map((selector) => new GenePlot(this.find(selector), this.table.onSelect));
    this.setTables = [];
  }

  async start() {
    await this.table.start();
    await this.geneView.start();
    this.find(".comparison select").onchange = ({ target }) => this.selectTest(target.selectedIndex);
    this.find(".gene-set button").onclick = () => this.showGeneSet(null);
    this.selectTest(0);
  }

  selectTest(index) {
    const test = (this.test = this.data.tests[index]);
    const { contrast, variable } = this.table.byKey;
    this.testRows = filterRows(this.table.allRows, (row) => contrast.values[row] === index);
    this.find(".comparison select").selectedIndex = index;
    this.find("h3").textContent = test.name;
    this.find(".finding").textContent = test.finding;
    this.find(".direction").textContent = test.direction;
    this.find(".warnings").replaceChildren();
    for (const warning of test.warnings) appendElement("p", this.find(".warnings"), this.data.warnings[warning], "notice warning");
    for (const element of this.element.querySelectorAll("[data-test]")) element.hidden = Number(element.dataset.test) !== index;
    if (!this.hasChosenGene) this.gene = variable.values[this.testRows[0]] ?? 0;
    this.table.update();
    this.drawDetails();
  }

  drawDetails() {
    const histogram = this.find(".histogram");
    drawHistogram(histogram, this.test.histogram, this.data.noun);
    const expectation = "If the model fits, the p-values are uniform, with a peak at zero if there are changes.";
    setCaption(histogram, this.test.hasThreshold ? "Against a threshold, p-values peak near 1." : expectation);
    this.geneView.show(this.gene, this.test);
  }

  selectGene(gene, scroll) {
    Object.assign(this, { gene, hasChosenGene: true });
    this.geneView.show(gene, this.test);
    for (const plot of this.plots) plot.label(this.getGeneLabel());
    if (scroll) for (const selector of [".gene .expression", ".gene h3"]) this.find(selector).scrollIntoView({ block: "nearest" });
  }

  getGeneLabel() {
    const { variable, symbol = variable } = this.table.byKey;
    const row = this.testRows.find((row) => variable.values[row] === this.gene);
    return row === undefined ? null : { row, name: symbol.labels[this.gene] };
  }

  // Colours the discoveries, and outlines the rows of the table if it is filtered.
  makeSeries() {
    const { test, testRows, table } = this;
    const { discovery, log_fc: change, contrast } = table.byKey;
    const size = testRows.length > 200 ? 4 : 8;
    const select = (sign) => filterRows(testRows, (row) => discovery.values[row] && (change.values[row] < 0 ? -1 : 1) === sign);
    const describe = (rows, label, color) => ({ rows, name: `${formatValue(rows.length)} ${label}`, marker: { color, size: size + 1 } });
    const suffix = test.levels ? ` in ${shortenText(test.levels[0], 18)}` : "";
    const discoveries = test.isSigned
      ? [describe(select(-1), "lower", test.colors[1]), describe(select(1), `higher${suffix}`, test.colors[0])]
      : [describe(select(1), "differ", GREEN)];
    const series = [{ rows: filterRows(testRows, (row) => !discovery.values[row]), marker: { color: GREY, size } }, ...discoveries];
    const listed = filterRows(table.rows, (row) => this.data.tests[contrast.values[row]] === test);
    if (listed.length === testRows.length) return series;
    const faded = series.map((item) => ({ ...item, marker: { ...item.marker, opacity: 0.3 } }));
    return [...faded, { rows: listed, name: "in the table", marker: { color: "black", size: size + 1 } }];
  }

  drawGenes() {
    const { test, table } = this;
    const { variable, symbol = variable, p_value: pValue } = table.byKey;
    const get = (key) => ((values) => (row) => values[row])(table.byKey[key].values);
    // A p-value that underflowed to zero is drawn level with the smallest positive one.
    const floor = pValue.values[this.testRows.find((row) => pValue.values[row] > 0)] ?? 1;
    const getHeight = (row) => -Math.log10(Math.max(pValue.values[row], floor));
    const [getChange, getMean, getAdjusted] = ["log_fc", "ave_expr", "adj_p_value"].map(get);
    const getText = (row) => {
      const change = test.isSigned ? `log2 fold change ${formatValue(getChange(row))}<br>` : "";
      return `<b>${escapeHtml(symbol.labels[symbol.values[row]])}</b><br>${change}adjusted p ${formatValue(getAdjusted(row))}`;
    };
    const changeLabel = test.levels ? `log2 (${test.levels.map((level) => shortenText(level, 18)).join(" / ")})` : "log2 fold change";
    const { meanLabel } = this.data;
    const shared = { series: this.makeSeries(), getText, labelled: this.getGeneLabel() };
    const volcano = test.isSigned
      ? { title: "Volcano plot", getX: getChange, labels: [changeLabel, "−log10 p-value"] }
      : { title: "Joint test", getX: getMean, labels: [meanLabel, "−log10 p-value"] };
    const ma = test.isSigned
      ? { title: "MA plot", getY: getChange, labels: [meanLabel, changeLabel] }
      : { title: "F statistics", getY: get("stat"), labels: [meanLabel, "Moderated F statistic"] };
    this.plots[0].show({ ...shared, ...volcano, getY: getHeight, isSymmetric: test.isSigned });
    this.plots[1].show({ ...shared, ...ma, getX: getMean });
  }

  // Makes the rows of another table lead here: those of gene sets, and those of genes.
  linkTable(table) {
    if (table.data.members) {
      this.setTables.push(table);
      table.onSelect = (row) => this.selectGeneSet(table, row);
    } else if (table.byKey.variable) {
      const { variable } = table.byKey;
      table.onSelect = (row) => this.selectGene(this.table.byKey.variable.labels.indexOf(variable.labels[variable.values[row]]), true);
    }
  }

  findTest(table, row) {
    const read = (key) => table.byKey[key]?.labels[table.byKey[key].values[row]] ?? null;
    return this.data.tests.findIndex((test) => test.contrast === read("contrast") && test.group === read("group"));
  }

  findGeneSets(query) {
    return this.setTables.flatMap((table) => {
      const { labels, values } = table.byKey.gene_set;
      const isMatch = labels.map((label) => normalizeText(label).includes(query));
      const rows = filterRows(table.allRows, (row) => isMatch[values[row]] && this.data.tests[this.findTest(table, row)] === this.test);
      return Array.from(rows.subarray(0, 5), (row) => ({ name: labels[values[row]], select: () => this.selectGeneSet(table, row) }));
    });
  }

  async selectGeneSet(table, row) {
    const { gene_set: sets, gene, weight } = table.data.members;
    await table.loadColumns([sets, gene, weight]);
    const [name, direction] = [table.byKey.gene_set, table.byKey.direction].map(({ labels, values }) => labels[values[row]]);
    const code = sets.labels.indexOf(name);
    const weights = new Map();
    sets.values.forEach((value, member) => value === code && weights.set(gene.values[member], weight.values[member]));
    this.table.resetFilters();
    this.table.view.order([]);
    this.showGeneSet({ name, weights, sign: direction === "up" ? 1 : -1 }, this.findTest(table, row));
    if (this.table.rows.length) this.selectGene(this.table.byKey.variable.values[this.table.rows[0]], false);
    this.find(".views").scrollIntoView();
  }

  showGeneSet(geneSet, testIndex = this.data.tests.indexOf(this.test)) {
    this.table.geneSet = geneSet;
    this.find(".gene-set").hidden = !geneSet;
    const order = geneSet?.sign > 0 ? "up" : "down";
    this.find(".gene-set span").textContent = geneSet ? `The tested members of ${geneSet.name}, from the most significantly ${order}.` : "";
    this.selectTest(testIndex);
  }
}
