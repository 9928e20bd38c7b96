// The page's data, and the helpers that every section uses to build elements and to format values.
//
// All scripts in this folder are concatenated into one, with this file first and main.js last.
// Users' text reaches the page only through append() and attributes, never as markup.

const page = JSON.parse(document.getElementById("data").textContent);

// Sets attributes and appends children. A function among the attributes becomes an event listener.
// Children may be nested in arrays. Falsy ones are skipped, so `condition && child` is an optional child.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      node.addEventListener(name, value);
    } else {
      node.setAttribute(name, value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child) node.append(child);
  }
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

const muted = (...children) => html("span", { class: "soft" }, children);
const code = (text) => html("code", {}, text);
const card = (...children) => html("div", { class: "card" }, children);
const row = (...children) => html("div", { class: "row" }, children);

const withSpaces = (snakeCaseName) => snakeCaseName.replaceAll("_", " ");
const formatCount = (count) => count.toLocaleString("en");
const countOf = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const joinWithDots = (...texts) => texts.filter(Boolean).join(" · ");

function formatDuration(seconds) {
  const rounded = Math.round(seconds);
  const twoDigits = (number) => String(Math.floor(number)).padStart(2, "0");
  if (rounded < 10) return `${seconds.toFixed(2)}s`;
  if (rounded < 60) return `${seconds.toFixed(1)}s`;
  if (rounded < 3600) return `${Math.floor(rounded / 60)}m${twoDigits(rounded % 60)}s`;
  return `${Math.floor(rounded / 3600)}h${twoDigits((rounded % 3600) / 60)}m`;
}

// Only a pipeline's page has several stages to tell apart. Any other page gets `false`, which is never shown.
const stageLabel = (stage) => page.is_pipeline && stage.name;

// The CSS class for each outcome, verdict and severity. All others are shown in grey.
const STATUSES_BY_COLOUR = {
  red: ["failed", "timed_out", "crashed", "not_run", "machine_fault", "cancelled", "error", "regressed", "missing"],
  amber: ["flaky", "warning", "inconclusive"],
  green: ["passed", "improved"],
};

function colourOf(status) {
  for (const [colour, statuses] of Object.entries(STATUSES_BY_COLOUR)) {
    if (statuses.includes(status)) return colour;
  }
  return "soft";
}

const isRed = (status) => colourOf(status) === "red";

function badge(status, text = withSpaces(status)) {
  return html("span", { class: `badge ${colourOf(status)}` }, text);
}

// Links to a file of a stage. In a pipeline, each stage's files are in a folder with the stage's name.
function fileLink(stage, file, text = file) {
  const segments = file.split("/");
  if (page.is_pipeline) segments.unshift(stage.name);
  return html("a", { href: `./${segments.map(encodeURIComponent).join("/")}` }, text);
}

// Makes a `details` element. Its body is built only when it is first opened, which keeps large pages fast.
function collapsible(summary, buildBody, { open = false } = {}) {
  const spacedSummary = [summary].flat().map((child) => [child, " "]);
  const details = html("details", {}, html("summary", {}, spacedSummary));
  function buildOnce() {
    const hasBody = details.children.length > 1;
    if (!hasBody) details.append(html("div", {}, buildBody()));
  }
  details.addEventListener("toggle", buildOnce);
  details.open = open;
  if (open) buildOnce();
  return details;
}

// Draws the first `pageSize` items into `parent`, and returns the button that draws the next ones.
// `draw` receives an item and its index.
function paginate(parent, items, pageSize, draw) {
  const button = html("button", { click: showMore });
  let shownCount = 0;
  function showMore() {
    const nextItems = items.slice(shownCount, shownCount + pageSize);
    const nodes = nextItems.map((item, offset) => draw(item, shownCount + offset));
    fill(parent, {}, nodes);
    shownCount += pageSize;
    button.hidden = shownCount >= items.length;
    button.textContent = `Show more (${formatCount(items.length - shownCount)} left)`;
  }
  showMore();
  return button;
}

function pagedList(items, pageSize, draw) {
  const parent = html("div");
  const moreButton = paginate(parent, items, pageSize, draw);
  return [parent, moreButton];
}

// `cellsOf` returns the cells of an item's row. A column whose heading is `false` is left out.
function pagedTable(headings, items, pageSize, cellsOf) {
  function tableRow(cellTag, contents) {
    const cells = contents.map((content, column) => headings[column] && html(cellTag, {}, content));
    return html("tr", {}, cells);
  }
  const head = html("thead", {}, tableRow("th", headings));
  const body = html("tbody");
  const moreButton = paginate(body, items, pageSize, (item) => tableRow("td", cellsOf(item)));
  return html("div", { class: "table" }, html("table", {}, head, body), moreButton);
}

// The data holds each test as an array, to keep the page small. This gives the fields their names.
function testAt(stage, index) {
  const [id, outcome, part, seconds, attemptCount, reason] = stage.tests[index];
  return { stage, index, id, outcome, part, seconds, attemptCount, reason };
}
