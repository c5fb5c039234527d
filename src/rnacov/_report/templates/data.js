// Decodes what packing.py embeds, and loads the libraries.

async function inflate(text) {
  const compressed = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

// Inverts pack_values.
async function unpackValues({ length, bytes }) {
  const planes = await inflate(bytes);
  const output = new Uint8Array(8 * length);
  for (let byte = 8 - planes.length / length, index = 0; byte < 8; byte++) {
    for (let row = 0; row < length; row++) output[8 * row + byte] = planes[index++];
  }
  return new Float64Array(output.buffer);
}

function readJson(element) {
  return JSON.parse(element.querySelector(":scope > script").textContent);
}

async function importLibrary(text) {
  return import(URL.createObjectURL(new Blob([await inflate(text)], { type: "text/javascript" })));
}

function appendElement(tag, parent, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

// Plotly and DataTables interpret markup in their labels.
function escapeHtml(text) {
  return text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);
}

function formatValue(value) {
  if (Number.isNaN(value)) return "";
  if (Number.isInteger(value) || Math.abs(value) >= 1000) return Math.round(value).toLocaleString("en");
  return Math.abs(value) < 1e-3 ? value.toExponential(1) : value.toPrecision(3);
}

const libraries = JSON.parse(document.getElementById("libraries").textContent);
const { default: DataTable } = await importLibrary(libraries.itables);
const JSZip = DataTable.Buttons.jszip();
await importLibrary(libraries.plotly); // It defines the global Plotly.
