// The page's data, and the helpers that every section uses to build elements and to format values.
//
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

// Makes each http(s) address in a text a link. Punctuation at its end belongs to the sentence.
function withLinks(text) {
  const pieces = text.split(/(https?:\/\/(?:(?![,;]https?:)[^\s<>"])*[^\s<>".,;:!?')\]])/);
  const isAddress = (index) => index % 2 === 1;
  return pieces.map((piece, index) => (isAddress(index) ? html("a", { href: piece, rel: "noreferrer" }, piece) : piece));
}

// Makes a `details` element. Its body is built only when it is first opened, which keeps large pages fast.
// Whether it is open is remembered under `key`. `onToggle` is told when the reader opens or closes it.
function collapsible(key, summary, buildBody, { open = false, onToggle } = {}) {
  const spacedSummary = [summary].flat().map((child) => [child, " "]);
  const details = html("details", {}, html("summary", {}, spacedSummary));
  let isOpen = view.layout[key] ?? open;
  function buildOnce() {
    const hasBody = details.children.length > 1;
    if (!hasBody) details.append(html("div", {}, buildBody()));
  }
  details.addEventListener("toggle", () => {
    // The event also comes for an element that starts open.
    if (details.open === isOpen) return;
    isOpen = details.open;
    buildOnce();
    remember(key, isOpen);
    onToggle?.(isOpen);
  });
  details.open = isOpen;
  if (isOpen) buildOnce();
  return details;
}

// Draws the first `pageSize` items into `parent`, and returns the button that draws the next ones.
// `draw` receives an item and its index. How many are shown is remembered under `key`.
function paginate(key, parent, items, pageSize, draw) {
  let shownCount = 0;
  function show(count) {
    const nodes = items.slice(shownCount, count).map((item, offset) => draw(item, shownCount + offset));
    fill(parent, {}, nodes);
    shownCount = count;
    button.hidden = shownCount >= items.length;
    button.textContent = `Show more (${formatCount(items.length - shownCount)} left)`;
  }
  function showMore() {
    show(shownCount + pageSize);
    remember(`shown ${key}`, shownCount);
  }
  const button = html("button", { click: showMore });
  show(view.layout[`shown ${key}`] ?? pageSize);
  return button;
}

function pagedList(key, items, pageSize, draw) {
  const parent = html("div");
  const moreButton = paginate(key, parent, items, pageSize, draw);
  return [parent, moreButton];
}

// `cellsOf` returns the cells of an item's row. A column whose heading is `false` is left out.
function pagedTable(key, headings, items, pageSize, cellsOf) {
  function tableRow(cellTag, contents) {
    const cells = contents.map((content, column) => headings[column] && html(cellTag, {}, content));
    return html("tr", {}, cells);
  }
  const head = html("thead", {}, tableRow("th", headings));
  const body = html("tbody");
  const moreButton = paginate(key, body, items, pageSize, (item) => tableRow("td", cellsOf(item)));
  return html("div", { class: "table" }, html("table", {}, head, body), moreButton);
}

// The data holds each test as an array, to keep the page small. This gives the fields their names.
function testAt(stage, index) {
  const [id, outcome, part, seconds, attemptCount, reason] = stage.tests[index];
  return { stage, index, id, outcome, part, seconds, attemptCount, reason, key: `${stage.name} ${index}` };
}

// The choices by which an address names a test.
const choicesFor = (test) => ({ test: test.id, in: stageLabel(test.stage) });

function isChosen(test) {
  const stageName = view.choices.get("in");
  return view.choices.get("test") === test.id && (!stageName || stageName === test.stage.name);
}

function addressOf(test) {
  const choices = Object.entries(choicesFor(test)).filter(([, value]) => value);
  return `#${new URLSearchParams(choices)}`;
}
