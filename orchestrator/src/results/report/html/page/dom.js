// Users' text reaches the page only through append() and attributes, never as markup.
const page = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const soft = (...children) => el("span", { class: "soft" }, children);
const code = (text) => el("code", {}, text);
const card = (...children) => el("div", { class: "card" }, children);
const row = (...children) => el("div", { class: "row" }, children);
const words = (name) => name.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const dotted = (...texts) => texts.filter(Boolean).join(" · ");
const stageName = (stage) => page.is_pipeline && stage.name;

const TONES = {
  red: ["failed", "timed_out", "crashed", "not_run", "machine_fault", "cancelled", "error", "regressed", "missing"],
  amber: ["flaky", "warning", "inconclusive"],
  green: ["passed", "improved"],
};
const tone = (name) => Object.keys(TONES).find((tone) => TONES[tone].includes(name)) ?? "soft";
const badge = (name, text = words(name)) => el("span", { class: `badge ${tone(name)}` }, text);

function time(seconds) {
  const whole = Math.round(seconds);
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  if (whole < 60) return `${seconds.toFixed(whole < 10 ? 2 : 1)}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m${two(whole % 60)}s`;
  return `${Math.floor(whole / 3600)}h${two((whole % 3600) / 60)}m`;
}

function link(stage, file, text = file) {
  const steps = [...(page.is_pipeline ? [stage.name] : []), ...file.split("/")];
  return el("a", { href: `./${steps.map(encodeURIComponent).join("/")}` }, text);
}

// The body is built when it is first opened.
function fold(summary, body, open = false) {
  const node = el("details", {}, el("summary", {}, [summary].flat().map((child) => [child, " "])));
  const build = () => node.children.length === 1 && node.append(el("div", {}, body()));
  node.addEventListener("toggle", build);
  node.open = open;
  if (open) build();
  return node;
}

// Draws `step` items into `parent` at a time. Returns the button that draws more.
function paged(parent, items, step, draw) {
  let shown = 0;
  const more = () => {
    fill(parent, {}, items.slice(shown, shown + step).map((item, place) => draw(item, shown + place)));
    shown += step;
    button.hidden = shown >= items.length;
    button.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
  };
  const button = el("button", { click: more });
  more();
  return button;
}

function list(items, step, draw) {
  const parent = el("div");
  return [parent, paged(parent, items, step, draw)];
}

// A column whose heading is false is left out.
function table(headings, items, step, cells) {
  const line = (tag, all) => el("tr", {}, all.map((cell, column) => headings[column] && el(tag, {}, cell)));
  const body = el("tbody");
  const more = paged(body, items, step, (item) => line("td", cells(item)));
  return el("div", { class: "table" }, el("table", {}, el("thead", {}, line("th", headings)), body), more);
}

function testAt(stage, place) {
  const [id, outcome, part, seconds, starts, reason] = stage.tests[place];
  return { stage, place, id, outcome, part, seconds, starts, reason };
}
