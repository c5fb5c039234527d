// Starts the tables and the plots, and keeps them fit for the window and for printing.

const explorerElement = document.getElementById("explorer");
const explorer = explorerElement && new Explorer(explorerElement);
await explorer?.start();

for (const element of document.querySelectorAll(".data-table:not(#explorer *)")) {
  const table = new Table(element);
  explorer?.linkTable(table);
  await table.start();
  table.update();
}

// A plot of samples is drawn when it is first visible, since there may be hundreds.
const pendingPlots = new Map();
function drawPendingPlot(element) {
  pendingPlots.get(element)?.();
  pendingPlots.delete(element);
}
const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => drawPendingPlot(entry.target)),
  { rootMargin: "100%" },
);
for (const element of document.querySelectorAll(".samples")) {
  pendingPlots.set(element, await loadSamplePlot(element));
  observer.observe(element);
}

function selectLinkedTest(hash) {
  const option = document.getElementById(hash.slice(1));
  if (!(option instanceof HTMLOptionElement)) return;
  explorer.selectTest(option.index);
  document.getElementById("results").scrollIntoView();
}
addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href^='#test-']");
  if (!link) return;
  event.preventDefault();
  selectLinkedTest(link.hash);
});
selectLinkedTest(location.hash);

function resizePlots(getWidth) {
  for (const element of document.querySelectorAll(".js-plotly-plot")) {
    const width = getWidth(element);
    if (width !== element.layout.width) Plotly.relayout(element, { width });
  }
}
addEventListener("resize", () => matchMedia("print").matches || resizePlots(getPlotWidth));

// The width of a plot in the print rules of style.css.
const PRINTED_PLOT_WIDTH = 400;
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open])");
  for (const details of closed) details.open = true;
  for (const element of pendingPlots.keys()) drawPendingPlot(element);
  resizePlots(() => PRINTED_PLOT_WIDTH);
  const restore = () => {
    for (const details of closed) details.open = false;
    requestAnimationFrame(() => resizePlots(getPlotWidth));
  };
  addEventListener("afterprint", restore, { once: true });
});
document.body.dataset.ready = "";
