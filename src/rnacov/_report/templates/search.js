// Matches a query against the labels of string columns.

// Unicode has two code points for µ, and the names of gene sets have underscores for spaces.
function normalizeText(text) {
  return text.normalize("NFKC").toLowerCase().replaceAll("_", " ").trim();
}

class SearchIndex {
  constructor(columns) {
    this.entries = columns.flatMap((column) => column.labels.map((label, code) => ({ column, code, text: normalizeText(label) })));
    this.byText = Map.groupBy(this.entries, (entry) => entry.text);
    this.allText = [...this.byText.keys()].join("\0");
  }

  // A name may contain a separator, so a part is split further only if no label contains it.
  splitQuery(text, separators = [/[\n\t]/, /[,;]/, /\s+/]) {
    if (!text.trim()) return [];
    const normalized = normalizeText(text);
    if (!separators.length || this.byText.has(normalized) || this.allText.includes(normalized)) return [text.trim()];
    const parts = text.split(separators[0]).flatMap((part) => this.splitQuery(part, separators.slice(1)));
    return [...new Set(parts)];
  }

  // Returns each term with its exact and partial matches. In a list, TP53 does not also match TP53BP1.
  findMatches(query) {
    const terms = this.splitQuery(query);
    return terms.map((term) => {
      const text = normalizeText(term);
      const exact = this.byText.get(text) ?? [];
      const needsPartial = (terms.length === 1 || !exact.length) && this.allText.includes(text);
      const partial = needsPartial ? this.entries.filter((entry) => entry.text !== text && entry.text.includes(text)) : [];
      return { term, exact, partial };
    });
  }
}

// Returns a function that tests whether a row has any of the labels in `entries`.
function makeRowPredicate(entries) {
  const masks = [...Map.groupBy(entries, (entry) => entry.column)].map(([column, items]) => {
    const mask = new Uint8Array(column.labels.length);
    for (const { code } of items) mask[code] = 1;
    return { values: column.values, mask };
  });
  return (row) => masks.some(({ values, mask }) => mask[values[row]]);
}
