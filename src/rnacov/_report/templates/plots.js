// The plots of samples and of all genes, drawn by Plotly as SVG, which needs no WebGL and prints sharply.

const [GREY, DARK_GREY, GREEN, BLUE] = ["#bdbdbd", "#707070", "#009e73", "#0072b2"];
const PLOT_HEIGHT = 340;
const MAX_PLOT_WIDTH = 460;
// SVG is slow with many points, so of the genes in one cell of a grid this fine, only the top one is drawn.
const GRID_SIZE = 90;
const MAX_UNTHINNED_POINTS = 1000;

function shortenText(text, length) {
  return escapeHtml(text.length > length ? `${text.slice(0, length / 2)}…${text.slice(1 - length / 2)}` : text);
}

function makeAxis(title, properties = {}) {
  return { title: { text: title, standoff: 6 }, automargin: true, zeroline: false, showline: true, linecolor: GREY, ...properties };
}

function getPlotWidth(element) {
  return element.clientWidth || Math.min(MAX_PLOT_WIDTH, innerWidth - 64); // A collapsed plot has no width.
}

function drawPlot(element, title, traces, layout) {
  const defaults = {
    title: { text: title, font: { size: 14 }, x: 0, xref: "paper", y: 1, yanchor: "top", pad: { t: 8 } },
    width: getPlotWidth(element),
    height: PLOT_HEIGHT,
    margin: { l: 50, r: 12, t: 66, b: 44 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1d232a" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", font: { size: 11 }, itemsizing: "constant" },
    hovermode: "closest",
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
  };
  const config = { displaylogo: false, showTips: false, modeBarButtons: [["toImage"]], toImageButtonOptions: { format: "svg" } };
  return Plotly.react(element, traces, { ...defaults, ...layout }, config);
}

function makePoints(rows, getX, getY, getText, properties) {
  const [x, y, hovertext] = [getX, getY, getText].map((get) => Array.from(rows, (row) => get(row)));
  return { type: "scatter", mode: "markers", x, y, hovertext, hoverinfo: "text", customdata: [...rows], ...properties };
}

// Returns a function that draws the Scatter block in `element`.
async function loadSamplePlot(element) {
  const { title, levels, colors, names, flags, codes, labels, ...packed } = readJson(element);
  const [x, y] = [await unpackValues(packed.x), await unpackValues(packed.y)];
  const getText = (row) => [names[row], levels[codes[row]], flags[row]].filter(Boolean).map(escapeHtml).join("<br>");
  const hasLegend = levels.length > 1 && levels.length <= 12;
  const byLevel = hasLegend ? levels.map((_, code) => [...codes.keys()].filter((row) => codes[row] === code)) : [[...codes.keys()]];
  const traces = byLevel.map((rows, code) => {
    rows.sort((a, b) => Boolean(flags[a]) - Boolean(flags[b])); // The legend takes the first point's symbol.
    const marker = { size: 9, color: rows.map((row) => colors[codes[row]]), symbol: rows.map((row) => (flags[row] ? "x" : "circle")) };
    return makePoints(rows, (row) => x[row], (row) => y[row], getText, { name: shortenText(levels[code], 24), marker });
  });
  const legend = levels.length > 2 ? { legend: { font: { size: 11 } } } : {}; // At the side, where it need not wrap.
  const layout = () => ({ xaxis: makeAxis(labels[0]), yaxis: makeAxis(labels[1]), showlegend: hasLegend, ...legend });
  return () => drawPlot(element.querySelector(".plot"), title, traces, layout());
}

// A volcano or MA plot. It thins its points again after each zoom.
class GenePlot {
  constructor(element, onSelect) {
    this.element = element;
    this.onSelect = onSelect;
  }

  // Each of `series` has `rows` by increasing p-value, a `name` and a `marker`.
  show(options) {
    Object.assign(this, options, { ranges: null });
    this.draw();
  }

  getFullRanges() {
    return [this.getX, this.getY].map((get, axis) => {
      let [low, high] = [Infinity, -Infinity];
      for (const { rows } of this.series) {
        for (const row of rows) {
          const value = get(row);
          if (value < low) low = value;
          if (value > high) high = value;
        }
      }
      if (axis === 0 && this.isSymmetric) [low, high] = [Math.min(low, -high), Math.max(high, -low)];
      const padding = 0.06 * (high - low || 1);
      return low <= high ? [low - padding, high + padding] : [0, 1];
    });
  }

  thinRows(rows, [[left, right], [bottom, top]]) {
    if (rows.length <= MAX_UNTHINNED_POINTS) return rows;
    const isOccupied = new Uint8Array(GRID_SIZE ** 2);
    return filterRows(rows, (row) => {
      const [x, y] = [(this.getX(row) - left) / (right - left), (this.getY(row) - bottom) / (top - bottom)];
      if (!(x >= 0 && x < 1 && y >= 0 && y < 1)) return false;
      const cell = Math.floor(x * GRID_SIZE) * GRID_SIZE + Math.floor(y * GRID_SIZE);
      return !isOccupied[cell] && (isOccupied[cell] = 1);
    });
  }

  draw() {
    const ranges = this.getFullRanges().map((range, axis) => this.ranges?.[axis] ?? range);
    const traces = this.series.map(({ rows, name, marker }) =>
      makePoints(this.thinRows(rows, ranges), this.getX, this.getY, this.getText, { name, marker, showlegend: Boolean(name) }),
    );
    const [xaxis, yaxis] = this.labels.map((label, axis) => makeAxis(label, { range: ranges[axis], zeroline: true, zerolinecolor: GREY }));
    drawPlot(this.element, this.title, traces, { xaxis, yaxis, showlegend: true, annotations: this.makeAnnotations(xaxis.range) });
    if (this.isBound) return;
    this.isBound = true;
    this.element.on("plotly_click", ({ points }) => this.onSelect(points[0].customdata));
    this.element.on("plotly_relayout", (change) => {
      if (!Object.keys(change).some((key) => key.includes("range"))) return;
      const isZoomed = Object.keys(change).some((key) => key.endsWith("]"));
      this.ranges = isZoomed ? [[...this.element.layout.xaxis.range], [...this.element.layout.yaxis.range]] : null;
      this.draw();
    });
  }

  // `labelled` has the `row` and the `name` of the selected gene, or is null if it has no row.
  label(labelled) {
    this.labelled = labelled;
    Plotly.relayout(this.element, { annotations: this.makeAnnotations(this.element.layout.xaxis.range) });
  }

  makeAnnotations([left, right]) {
    if (!this.labelled) return [];
    const [x, y] = [this.getX(this.labelled.row), this.getY(this.labelled.row)];
    const side = x > (left + right) / 2 ? { ax: -20, xanchor: "right" } : { ax: 20, xanchor: "left" };
    const style = { arrowhead: 2, arrowwidth: 1.2, standoff: 2, ay: 8, bgcolor: "#ffffffcc", ...side };
    return Number.isFinite(x + y) ? [{ x, y, text: shortenText(this.labelled.name, 24), ...style }] : [];
  }
}

function drawHistogram(element, counts, noun) {
  const width = 1 / counts.length;
  const trace = { type: "bar", x: counts.map((_, bin) => (bin + 0.5) * width), y: counts, marker: { color: BLUE }, hoverinfo: "y" };
  drawPlot(element, "p-values", [trace], { xaxis: makeAxis("p-value"), yaxis: makeAxis(`Number of ${noun}s`), bargap: 0.05 });
}
