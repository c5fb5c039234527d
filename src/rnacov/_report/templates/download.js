// Encodes the rows of a table as a CSV file or an Excel workbook, without reinterpreting strings.

const MAX_XLSX_ROWS = 1048575;
// Lines are joined in batches, since one string cannot hold the largest tables.
const BATCH_SIZE = 10000;

function saveBlob(name, blob) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// The page holds six significant digits.
function formatNumber(value) {
  if (Number.isNaN(value)) return "";
  return Number.isInteger(value) ? String(value) : value.toPrecision(6);
}

// Yields the header and the rows in batches. `format` has the formatters for a string, a number and a line.
function* formatBatches(columns, rows, format) {
  yield format.line(columns.map((column) => format.text(column.name)));
  const texts = columns.map((column) => column.labels?.map(format.text));
  const cells = (row) => columns.map(({ values }, index) => texts[index]?.[values[row]] ?? format.number(values[row]));
  for (let first = 0; first < rows.length; first += BATCH_SIZE) {
    yield Array.from(rows.subarray(first, first + BATCH_SIZE), (row) => format.line(cells(row))).join("");
  }
}

const CSV = {
  // A spreadsheet would run text that begins like a formula, unless an apostrophe comes first.
  text: (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r\n])/, "'").replaceAll('"', '""')}"`,
  number: formatNumber,
  line: (cells) => `${cells.join(",")}\r\n`,
};

function encodeCsv(columns, rows) {
  // Without the byte-order mark, Excel misreads letters such as µ.
  return new Blob(["\ufeff", ...formatBatches(columns, rows, CSV)], { type: "text/csv" });
}

function escapeXml(text) {
  return text.replace(/[\0-\x08\v\f\x0e-\x1f]/g, " ").replace(/[&<>\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}

const XLSX = {
  text: (text) => `<c t="inlineStr"><is><t xml:space="preserve">${escapeXml(text)}</t></is></c>`,
  number: (value) => (Number.isFinite(value) ? `<c><v>${formatNumber(value)}</v></c>` : "<c/>"),
  line: (cells) => `<row>${cells.join("")}</row>`,
};

// DataTables' own export would turn names such as -2 and 1E5 into numbers.
// A minimal workbook: one sheet and four files that refer to it. The URLs are XML namespaces, never fetched.
function encodeXlsx(columns, rows) {
  const schemas = "http://schemas.openxmlformats.org";
  const main = `xmlns="${schemas}/spreadsheetml/2006/main"`;
  const relations = `${schemas}/officeDocument/2006/relationships`;
  const type = "application/vnd.openxmlformats-officedocument.spreadsheetml";
  const formatRelationship = (kind, target) =>
    `<Relationships xmlns="${schemas}/package/2006/relationships">` +
    `<Relationship Id="rId1" Type="${relations}/${kind}" Target="${target}"/></Relationships>`;
  const types =
    `<Types xmlns="${schemas}/package/2006/content-types">` +
    '<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>' +
    `<Override PartName="/xl/workbook.xml" ContentType="${type}.sheet.main+xml"/>` +
    `<Override PartName="/xl/worksheets/sheet1.xml" ContentType="${type}.worksheet+xml"/></Types>`;
  const workbook =
    `<workbook ${main} xmlns:r="${relations}">` +
    '<sheets><sheet name="Results" sheetId="1" r:id="rId1"/></sheets></workbook>';
  function* sheet() {
    yield `<worksheet ${main}><sheetData>`;
    yield* formatBatches(columns, rows, XLSX);
    yield "</sheetData></worksheet>";
  }
  const files = {
    "[Content_Types].xml": [types],
    "_rels/.rels": [formatRelationship("officeDocument", "xl/workbook.xml")],
    "xl/workbook.xml": [workbook],
    "xl/_rels/workbook.xml.rels": [formatRelationship("worksheet", "worksheets/sheet1.xml")],
    "xl/worksheets/sheet1.xml": sheet(),
  };
  const archive = new JSZip();
  for (const [name, texts] of Object.entries(files)) archive.file(name, new Blob([...texts]), { createFolders: false });
  return archive.generateAsync({ type: "blob", mimeType: `${type}.sheet`, compression: "DEFLATE", compressionOptions: { level: 1 } });
}
