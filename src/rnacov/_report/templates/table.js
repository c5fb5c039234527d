// A table to filter, sort and download. DataTables draws it one page at a time, from typed arrays.
// A column has `values`, and a string column also has `labels`, which the values index.

const PAGE_LENGTH = 10;
const MAX_PRINTED_ROWS = 300;
const compareLabels = new Intl.Collator("en", { numeric: true }).compare;

// Returns the codes of the labels in natural order: gene2 before gene10.
function getNaturalOrder(labels) {
  return [...labels.keys()].sort((a, b) => compareLabels(labels[a], labels[b]));
}

function filterRows(rows, predicate) {
  const kept = new Uint32Array(rows.length);
  let count = 0;
  for (let index = 0; index < rows.length; index++) if (predicate(rows[index])) kept[count++] = rows[index];
  return kept.subarray(0, count);
}

// Rows without a value come last, and ties keep their order. The native sort is several times faster than
// one with a comparator, so the low bits of each key are replaced by its index. Eight digits remain.
function sortRows(rows, getKey) {
  const INDEX_MASK = 2 ** 24 - 1;
  const keys = new Float64Array(rows.length);
  const words = new Uint32Array(keys.buffer);
  const orient = (index, key) => (key < 0 ? INDEX_MASK - index : index);
  for (let index = 0; index < rows.length; index++) {
    const key = getKey(rows[index]);
    keys[index] = Number.isNaN(key) ? 1e301 : Math.max(-1e300, Math.min(1e300, key)) + 0; // -0 + 0 is 0.
    words[2 * index] = (words[2 * index] & ~INDEX_MASK) | orient(index, keys[index]);
  }
  keys.sort();
  return rows.map((_, rank) => rows[orient(words[2 * rank] & INDEX_MASK, keys[rank])]);
}

class Table {
  constructor(element) {
    this.element = element;
    this.find = (selector) => element.querySelector(selector);
    this.data = readJson(element);
    this.columns = this.data.columns;
    this.byKey = Object.fromEntries(this.columns.map((column) => [column.key, column]));
    this.shown = this.columns.filter((column) => column.isShown);
    // Each filter returns a predicate on rows, or nothing if it is not set.
    this.filters = [];
  }

  async loadColumns(columns) {
    for (const column of columns) if (column.packed) column.values ??= await unpackValues(column.packed);
    for (const column of columns) if (column.source) column.values = this.byKey[column.source].values;
  }

  async start() {
    this.find(".matches").textContent = "Loading…";
    await this.loadColumns(this.columns.filter((column) => column.isShown || column.labels || column.key === "stat"));
    this.allRows = new Uint32Array(this.columns[0].values.length).map((_, row) => row);
    this.rows = this.allRows.subarray(0, 0);
    this.searched = this.columns.filter((column) => column.labels && column.isShown && !column.hasMenu);
    this.addFilters();
    this.view = this.createView();
    this.find("textarea").hidden = !this.searched.length;
    this.find(".controls").oninput = () => this.update();
    this.find(".csv").onclick = () => this.download("csv", encodeCsv);
    this.find(".xlsx").onclick = () => this.download("xlsx", encodeXlsx);
    addEventListener("beforeprint", () => this.expandForPrinting());
  }

  createView() {
    const columns = this.shown.map((column) => ({
      name: column.key,
      title: escapeHtml(column.name).replaceAll("_", "_<wbr>"),
      className: column.labels ? `column-${column.key.replace(/\W/g, "-")}` : "number",
      type: column.labels ? "string" : "num",
      data: ({ row }) => (column.labels ? column.labels[column.values[row]] : formatValue(column.values[row])),
      render: escapeHtml,
      createdCell: (cell) => (cell.dataset.label = column.name),
    }));
    const view = new DataTable(this.find("table"), {
      columns,
      serverSide: true,
      ajax: (request, respond) => respond(this.getPage(request)),
      order: [],
      orderMulti: false,
      autoWidth: false,
      pageLength: PAGE_LENGTH,
      layout: { topStart: null, topEnd: null, bottomStart: "info", bottomEnd: ["pageLength", { paging: { type: "simple" } }] },
      language: { info: "Rows _START_ to _END_ of _TOTAL_", infoEmpty: "", emptyTable: "No row matches.", lengthMenu: "_MENU_ rows" },
      createdRow: (line, { row }) => this.bindRow(line, row),
    });
    this.shown.forEach((column, index) => (view.column(index).header().title = column.description));
    return view;
  }

  bindRow(line, row) {
    if (!this.onSelect) return;
    line.tabIndex = 0;
    line.onclick = () => this.onSelect(row);
    line.onkeydown = (event) => event.key === "Enter" && this.onSelect(row);
  }

  getPage({ draw, start, length, order: [order] }) {
    const sortKey = order ? `${order.column} ${order.dir}` : "";
    if (sortKey !== this.sortKey) this.sorted = order ? this.sortByColumn(this.shown[order.column], order.dir) : this.rows;
    this.sortKey = sortKey;
    const data = Array.from(this.sorted.subarray(start, start + length), (row) => ({ row }));
    return { draw, data, recordsTotal: this.rows.length, recordsFiltered: this.rows.length };
  }

  sortByColumn({ values, labels }, direction) {
    const sign = direction === "desc" ? -1 : 1;
    if (!labels) return sortRows(this.rows, (row) => sign * values[row]);
    const ranks = new Uint32Array(labels.length);
    getNaturalOrder(labels).forEach((code, rank) => (ranks[code] = rank));
    return sortRows(this.rows, (row) => sign * ranks[values[row]]);
  }

  addFilters(menuColumns = this.columns.filter((column) => column.hasMenu)) {
    for (const { key, labels, values } of menuColumns.filter((column) => column.labels?.length > 1)) {
      this.addMenu(key, getNaturalOrder(labels).map((code) => [labels[code], (row) => values[row] === code]));
    }
    const { adj_p_value: adjusted, log_fc: change } = this.byKey;
    if (adjusted) this.addThreshold("max_p", "Adjusted p <", (row, limit) => adjusted.values[row] < limit);
    if (change) this.addThreshold("min_log_fc", "|log2 fold change| >", (row, limit) => Math.abs(change.values[row]) > limit);
  }

  addControl(tag, name, label) {
    return Object.assign(appendElement(tag, appendElement("label", this.find(".filters"), `${label} `)), { name });
  }

  // Each of `options` is a label and its predicate.
  addMenu(name, options) {
    const menu = this.addControl("select", name, name);
    for (const label of ["(all)", ...options.map(([label]) => label)]) menu.add(new Option(label));
    this.filters.push(() => options[menu.selectedIndex - 1]?.[1]);
  }

  addThreshold(name, label, passes) {
    const input = Object.assign(this.addControl("input", name, label), { type: "number", min: 0, step: "any" });
    this.filters.push((limit = input.valueAsNumber) => !Number.isNaN(limit) && ((row) => passes(row, limit)));
  }

  resetFilters() {
    for (const input of this.element.querySelectorAll("textarea, .filters input")) Object.assign(input, { value: "", checked: false });
    for (const menu of this.element.querySelectorAll(".filters select")) menu.selectedIndex = 0;
  }

  // Returns the rows to which the filters apply.
  getScope() {
    return this.allRows;
  }

  update() {
    const scope = this.getScope();
    const query = this.find("textarea").value;
    const matches = query.trim() ? (this.index ??= new SearchIndex(this.searched)).findMatches(query) : [];
    let rows = scope;
    if (matches.length) {
      const isExact = makeRowPredicate(matches.flatMap((match) => match.exact));
      const isPartial = makeRowPredicate(matches.flatMap((match) => match.partial));
      rows = sortRows(filterRows(rows, (row) => isExact(row) || isPartial(row)), (row) => -isExact(row));
    }
    const unfiltered = rows;
    for (const predicate of this.filters.map((filter) => filter()).filter(Boolean)) rows = filterRows(rows, predicate);
    this.rows = rows;
    this.sortKey = null;
    this.showMatches(this.classifyMatches(matches, unfiltered));
    this.view.draw();
  }

  // Returns pairs of a status and a name.
  classifyMatches(matches) {
    return matches.filter((match) => !match.exact.length && !match.partial.length).map((match) => ["No match", match.term]);
  }

  showMatches(statuses) {
    this.find(".matches").replaceChildren();
    for (const [status, pairs] of Map.groupBy(statuses, ([status]) => status)) {
      const line = appendElement("p", this.find(".matches"));
      appendElement("strong", line, `${status} (${pairs.length}): `);
      line.append(pairs.map(([, name]) => name).join(", "));
    }
  }

  expandForPrinting() {
    if (this.rows.length > MAX_PRINTED_ROWS) return;
    const length = this.view.page.len();
    this.view.page.len(MAX_PRINTED_ROWS).draw();
    addEventListener("afterprint", () => this.view.page.len(length).draw(), { once: true });
  }

  async download(extension, encode) {
    const progress = this.find(".progress");
    const rows = this.sorted;
    if (encode === encodeXlsx && rows.length > MAX_XLSX_ROWS) {
      progress.textContent = "A worksheet cannot hold so many rows. Choose fewer, or download the CSV.";
      return;
    }
    progress.textContent = "Preparing the download…";
    await this.loadColumns(this.columns);
    await new Promise((resolve) => setTimeout(resolve, 20)); // So that the message is drawn.
    saveBlob(`${this.element.dataset.name}.${extension}`, await encode(this.columns, rows));
    progress.textContent = `Downloaded ${formatValue(rows.length)} rows.`;
  }
}
