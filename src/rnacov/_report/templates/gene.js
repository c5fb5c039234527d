// The views of one gene: its expression in each level, and its fold change in each comparison.

const MAX_GENE_ROWS = 24;
const GOLDEN_RATIO = (Math.sqrt(5) - 1) / 2;

function drawRows(element, title, traces, labels, xaxis) {
  const yaxis = makeAxis("", { tickvals: [...labels.keys()], ticktext: labels, range: [labels.length - 0.5, -0.5], fixedrange: true });
  const layout = { xaxis, yaxis, height: 90 + Math.max(70, 26 * labels.length), showlegend: false, margin: { l: 20, r: 12, t: 32, b: 44 } };
  drawPlot(element, title, traces, layout);
}

function setCaption(element, text) {
  element.nextElementSibling.textContent = text;
}

class GeneView {
  constructor(element, data, table, onSelectTest) {
    Object.assign(this, { element, data, table, onSelectTest });
  }

  async start() {
    this.genes = await unpackValues(this.data.genes);
    for (const scale of this.data.summaries.flatMap((summary) => Object.values(summary.scales))) {
      for (const name in scale) scale[name] = await unpackValues(scale[name]);
    }
  }

  show(gene, test) {
    const { variable, symbol = variable } = this.table.byKey;
    const names = new Set([symbol.labels[gene], variable.labels[gene]]);
    this.element.querySelector("h3").textContent = [...names].join(" · ");
    this.drawExpression(this.genes.indexOf(gene), test);
    this.drawEffects(gene, test);
  }

  // Returns the levels of all groups if they fit, or else those of the test's group, or the compared ones.
  selectLevels(test) {
    const all = this.data.summaries.flatMap((summary) => summary.levels.map((level, code) => ({ summary, level, code })));
    const inGroup = all.filter(({ summary }) => summary.group === test.group);
    const compared = inGroup.filter(({ level }) => test.levels?.includes(level));
    const shown = [all, inGroup, compared].find((rows) => rows.length && rows.length <= MAX_GENE_ROWS);
    return { rows: shown ?? inGroup.slice(0, MAX_GENE_ROWS), total: all.length };
  }

  drawExpression(index, test) {
    const element = this.element.querySelector(".expression");
    element.parentElement.hidden = index < 0 || !this.data.summaries.length;
    if (element.parentElement.hidden) return;
    const { rows, total } = this.selectLevels(test);
    const traces = rows.flatMap((row, position) => this.makeLevelTraces(row, position, index));
    const labels = rows.map(({ summary, level }) => {
      const label = [summary.group, level].filter(Boolean).map((text) => shortenText(text, 18)).join(": ");
      return summary.group === test.group && test.levels?.includes(level) ? `<b>${label}</b>` : label;
    });
    drawRows(element, `By ${shortenText(rows[0].summary.column, 28)}`, traces, labels, makeAxis(this.data.valueLabel));
    const { scales } = rows.find(({ summary }) => summary.scales.adjusted)?.summary ?? {};
    const getCount = ({ summary, code }) => Object.values(summary.scales)[0].count[code * this.genes.length + index];
    const unobserved = rows.filter((row) => !getCount(row)).map(({ summary, level }) => [summary.group, level].filter(Boolean).join(": "));
    const sentences = [
      "Mean and standard deviation.",
      unobserved.length && `It has no value in ${unobserved.join(", ")}.`,
      rows[0].summary.samples && "Small points are samples.",
      scales && (scales.measured ? "Grey is as measured, and colour is adjusted for the model's covariates." : "Adjusted for the model's covariates."),
      rows.length < total && `${rows.length} of ${formatValue(total)} levels are shown.`,
    ];
    setCaption(element, sentences.filter(Boolean).join(" "));
  }

  makeLevelTraces({ summary, level, code }, position, index) {
    const hasBoth = Object.keys(summary.scales).length > 1;
    const read = (array, row) => array[row * this.genes.length + index];
    return Object.entries(summary.scales).flatMap(([name, scale]) => {
      const y = position + (hasBoth ? (name === "measured" ? -0.18 : 0.18) : 0);
      const color = hasBoth && name === "measured" ? GREY : summary.colors[code];
      const [mean, sd, count] = [scale.mean, scale.sd, scale.count].map((array) => read(array, code));
      const text = `${escapeHtml(level)}, ${name}<br>mean ${formatValue(mean)}, SD ${formatValue(sd)}, n = ${count}`;
      const style = { name, marker: { color, size: 9 }, error_x: { array: [sd], color, width: 0 } };
      const samples = [...(summary.codes ?? []).keys()].filter((row) => summary.codes[row] === code);
      const getY = (row) => y + (hasBoth ? 0.3 : 0.6) * (((row * GOLDEN_RATIO) % 1) - 0.5);
      const getText = (row) => `${escapeHtml(summary.samples[row])}: ${formatValue(read(scale.values, row))}`;
      const points = makePoints(samples, (row) => read(scale.values, row), getY, getText, { marker: { color, size: 5, opacity: 0.6 } });
      return [makePoints([code], () => mean, () => y, () => text, style), ...(samples.length ? [points] : [])];
    });
  }

  drawEffects(gene, test) {
    const element = this.element.querySelector(".effects");
    const { tests, level } = this.data;
    const get = (key) => (row) => this.table.byKey[key].values[row];
    const [getChange, getLow, getHigh, getAdjusted] = ["log_fc", "log_fc_low", "log_fc_high", "adj_p_value"].map(get);
    const getTest = (row) => tests[this.table.byKey.contrast.values[row]];
    const genes = this.table.byKey.variable.values;
    const found = [...filterRows(this.table.allRows, (row) => genes[row] === gene)].filter((row) => Number.isFinite(getChange(row)));
    const rows = found.filter((row, rank) => rank < MAX_GENE_ROWS || getTest(row) === test);
    if (rows.length === found.length) rows.sort((a, b) => get("contrast")(a) - get("contrast")(b));
    const getText = (row) => `${escapeHtml(getTest(row).name)}<br>${formatValue(getChange(row))}, adjusted p ${formatValue(getAdjusted(row))}`;
    const trace = makePoints(rows, getChange, (row) => rows.indexOf(row), getText, {
      marker: { size: 9, color: rows.map((row) => (getAdjusted(row) <= level ? "black" : "white")), line: { color: "black", width: 1 } },
      error_x: {
        array: rows.map((row) => getHigh(row) - getChange(row)),
        arrayminus: rows.map((row) => getChange(row) - getLow(row)),
        color: DARK_GREY,
        width: 0,
      },
    });
    const hasOneContrast = tests.every(({ contrast }) => contrast === test.contrast);
    const labels = rows.map(getTest).map((item) => {
      const label = shortenText((hasOneContrast && item.group) || item.name, 28);
      return item === test ? `<b>${label}</b>` : label;
    });
    const xaxis = makeAxis("log2 fold change", { zeroline: true, zerolinecolor: DARK_GREY, rangemode: "tozero" });
    drawRows(element, "In each comparison", [trace], labels, xaxis);
    element.removeAllListeners("plotly_click");
    element.on("plotly_click", ({ points }) => this.onSelectTest(get("contrast")(points[0].customdata)));
    const absentCount = tests.filter(({ isSigned }) => isSigned).length - found.length;
    const reason = tests.some(({ isTruncated }) => isTruncated) ? "The page has no row for it in" : "It has no estimate in";
    const sentences = [
      "95% confidence intervals. Filled points are discoveries.",
      rows.length < found.length && `These are the ${rows.length} most significant of ${formatValue(found.length)}.`,
      absentCount && `${reason} ${formatValue(absentCount)} of the comparisons.`,
    ];
    setCaption(element, sentences.filter(Boolean).join(" "));
  }
}
