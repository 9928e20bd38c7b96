const KINDS = {
  test: "Tests",
  failed: "Failed tests",
  server: "Server start-up",
  setup: "Set-up",
  retry: "Retries",
  timed_out: "Timeouts",
  waiting: "Waiting",
  idle: "Idle",
};
const WIDTH = 1000;

function spending() {
  const { gpus, seconds, used_s, wasted_s } = page.usage;
  const unit = gpus.length ? "GPU minutes" : "part minutes";
  const minutes = (seconds) => (seconds / 60).toFixed(used_s + wasted_s < 600 ? 2 : 1);
  const figure = (seconds, text) => el("span", {}, el("span", { class: "figure" }, minutes(seconds)), soft(text));
  const share = Math.round((100 * wasted_s) / (used_s + wasted_s || 1));
  const key = ([kind, name]) =>
    el("span", {}, el("i", { class: "swatch", style: `background: var(--${kind})` }), name, kind in seconds && soft(` ${minutes(seconds[kind])}`));
  const { advice } = page;
  const saving = advice && dotted(stageName(page.stages[advice.stage]), `up to ${minutes(advice.saves_s)} ${unit}`);
  return [
    row(figure(used_s, `${unit} used by tests`), figure(wasted_s, `wasted (${share}%)`)),
    advice && el("p", {}, el("b", {}, "To save most: "), advice.change, soft(` ${saving}`)),
    row(Object.entries(KINDS).map(key)),
  ];
}

// A lane's pieces between two of its moments, in the page's time.
function placed(stage, lane, origin, from = 0, to = Infinity) {
  const shift = lane.started - origin;
  const owner = dotted(stageName(stage), lane.part);
  return lane.pieces
    .filter((piece) => piece.to > from && piece.from < to)
    .map((piece) => ({ ...piece, owner, from: shift + Math.max(piece.from, from), to: shift + Math.min(piece.to, to) }));
}

function bar(name, pieces, length, readout) {
  const x = (seconds) => (seconds / length) * WIDTH;
  const box = ({ from, to }) => `M${x(from).toFixed(2)} 0h${Math.max(x(to - from) - 0.6, 0.4).toFixed(2)}v1H${x(from).toFixed(2)}z`;
  const paths = Object.keys(KINDS).map((kind) => {
    const d = pieces.filter((piece) => piece.kind === kind).map(box).join("");
    return d && svg("path", { d, "data-kind": kind, fill: `var(--${kind})` });
  });
  const mark = svg("path", { class: "chosen" });
  let chosen = 0;
  const choose = (place) => {
    if (!pieces[place]) return;
    const { kind, owner, what, count, from, to } = pieces[(chosen = place)];
    mark.setAttribute("d", box(pieces[place]));
    const subject = count > 1 ? `${what} and ${count - 1} more` : what;
    readout.textContent = dotted(owner, KINDS[kind], subject, `${time(to - from)}, from ${time(from)}`);
  };
  const clear = () => mark.removeAttribute("d");
  const pointermove = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    choose(pieces.findLastIndex((piece) => piece.from <= ((event.clientX - left) / width) * length));
  };
  const keydown = (event) => {
    const place = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: pieces.length - 1 }[event.key];
    if (place === undefined) return;
    event.preventDefault();
    choose(place);
  };
  const shape = svg("svg", { viewBox: `0 0 ${WIDTH} 1`, preserveAspectRatio: "none", pointermove, pointerleave: clear }, paths, mark);
  const keys = { tabindex: 0, role: "group", "aria-label": name, keydown, focus: () => choose(chosen), blur: clear };
  return el("div", { class: "lane", ...keys }, el("span", { title: name }, name), shape);
}

function axis(length) {
  const steps = [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];
  const step = steps.find((step) => length / step <= 8) ?? length / 6;
  const ticks = Array.from({ length: Math.ceil((length * 0.94) / step) }, (_, place) => place * step);
  const tick = (at) => el("span", { style: `left: ${(100 * at) / length}%` }, at < 60 ? `${+at.toFixed(2)}s` : time(at));
  return el("div", { class: "lane" }, el("span"), el("div", { class: "axis" }, ticks.map(tick)));
}

function timeline() {
  const lanes = page.stages.flatMap((stage) => stage.lanes.map((lane) => [stage, lane]));
  if (!lanes.length) return null;
  const origin = Math.min(...lanes.map(([, lane]) => lane.started));
  const length = Math.max(...lanes.map(([, lane]) => lane.started - origin + lane.pieces.at(-1).to));
  const hint = "Point at a bar, or focus it and use the arrow keys, to see what ran.";
  const readout = el("p", { class: "readout soft", "aria-live": "polite" }, hint);
  const part = ([stage, lane]) => bar(dotted(stageName(stage), lane.part), placed(stage, lane, origin), length, readout);
  const { gpus } = page.usage;
  const hasHosts = new Set(gpus.map(({ host }) => host)).size > 1;
  const gpu = ({ host, device, holds }) => {
    const held = ([stage, lane, from, to]) => placed(page.stages[stage], page.stages[stage].lanes[lane], origin, from, to);
    const pieces = holds.flatMap(held).sort((a, b) => a.from - b.from);
    return bar(dotted(hasHosts && host, device), pieces, length, readout);
  };
  const devices = gpus.length > 0 && [el("h3", {}, "GPUs"), list(gpus, 32, gpu)];
  return card(spending(), el("h3", {}, "Parts"), list(lanes, 32, part), devices, axis(length), readout);
}
