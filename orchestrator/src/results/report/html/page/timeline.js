// The section "Timeline": what each part and each GPU did at each moment.
//
// A lane holds the activity of one part, as a gapless list of pieces. Each piece has a kind, a start and an end.

// style.css has a colour variable for each of these kinds.
const LABEL_BY_KIND = {
  test: "Tests",
  failed: "Failed tests",
  cut_off: "Cut off",
  server: "Server start-up",
  setup: "Set-up",
  retry: "Retries",
  restart: "Restarts",
  timed_out: "Timeouts",
  waiting: "Waiting",
  idle: "Idle",
};
// These three are in the units of a bar's SVG coordinates.
const BAR_WIDTH = 1000;
const GAP_BETWEEN_PIECES = 0.6;
const MIN_PIECE_WIDTH = 0.4;
// A pointer this many pixels beside a thin piece still means it.
const POINTER_SLACK = 2;
// The distances between the axis's ticks to choose from, in seconds.
const TICK_STEPS = [0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200];

function formatMinutes(seconds) {
  const isShortRun = page.usage.used_s + page.usage.wasted_s < 600;
  return (seconds / 60).toFixed(isShortRun ? 2 : 1);
}

const usageUnit = () => (page.usage.gpus.length > 0 ? "GPU minutes" : "part minutes");

function usageFigure(seconds, caption) {
  return html("span", {}, html("span", { class: "figure" }, formatMinutes(seconds)), muted(caption));
}

function usageTotals() {
  const { used_s, wasted_s, outside_s, gpus, length_s } = page.usage;
  const wastedPercent = Math.round((100 * wasted_s) / (used_s + wasted_s || 1));
  return row(
    usageFigure(used_s, `${usageUnit()} used by tests`),
    usageFigure(wasted_s, `wasted (${wastedPercent}%)`),
    outside_s > 0.01 && usageFigure(outside_s, "before or after their machine's part in the run"),
    gpus.length > 0 && muted(`of ${countOf(gpus.length, "GPU")} × ${formatDuration(length_s)}`),
  );
}

function savingAdvice() {
  const { advice } = page;
  if (!advice) return null;
  const stage = page.stages[advice.stage];
  const ofFreeGpus = advice.free_s > 0 && advice.free_s < advice.saves_s ? `, ${formatMinutes(advice.free_s)} of them idle` : "";
  const saving = joinWithDots(stageLabel(stage), `up to ${formatMinutes(advice.saves_s)} ${usageUnit()}${ofFreeGpus}`);
  return html("p", { class: "advice" }, html("b", {}, "To save most: "), advice.change, muted(` ${saving}`));
}

function legend() {
  const { seconds } = page.usage;
  const drawn = new Set(page.stages.flatMap((stage) => stage.lanes).flatMap((lane) => lane.pieces.map((piece) => piece.kind)));
  const occurring = Object.entries(LABEL_BY_KIND).filter(([kind]) => kind in seconds || drawn.has(kind));
  const entries = occurring.map(([kind, label]) => {
    const swatch = html("i", { class: "swatch", style: `background: var(--${kind})` });
    const minutes = kind in seconds && muted(` ${formatMinutes(seconds[kind])}`);
    return html("span", {}, swatch, label, minutes);
  });
  return row(entries);
}

// Returns a lane's pieces, clipped to the span `from`..`to` of the lane's own time.
// The times in the result count from `origin`, the Unix time at which the whole timeline begins.
function piecesOnTimeline(stage, lane, origin, from = 0, to = Infinity) {
  const offset = lane.started - origin;
  const owner = joinWithDots(stageLabel(stage), lane.part);
  return lane.pieces
    .filter((piece) => piece.to > from && piece.from < to)
    .map((piece) => ({
      ...piece,
      owner,
      from: offset + Math.max(piece.from, from),
      to: offset + Math.min(piece.to, to),
    }));
}

// Returns the SVG path of a piece's rectangle.
function pieceOutline({ from, to }, totalSeconds) {
  const toUnits = (seconds) => (seconds / totalSeconds) * BAR_WIDTH;
  const left = toUnits(from).toFixed(2);
  const width = Math.max(toUnits(to - from) - GAP_BETWEEN_PIECES, MIN_PIECE_WIDTH).toFixed(2);
  return `M${left} 0h${width}v1H${left}z`;
}

// All pieces of one kind share a single path element, because a bar may have thousands of pieces.
function piecePaths(pieces, totalSeconds) {
  return Object.keys(LABEL_BY_KIND).map((kind) => {
    const piecesOfKind = pieces.filter((piece) => piece.kind === kind);
    if (piecesOfKind.length === 0) return null;
    const outlines = piecesOfKind.map((piece) => pieceOutline(piece, totalSeconds));
    return svg("path", { d: outlines.join(""), "data-kind": kind, fill: `var(--${kind})` });
  });
}

function describePiece({ kind, owner, what, count, from, to }) {
  const subject = count > 1 ? `${what} and ${count - 1} more` : what;
  const timing = `${formatDuration(to - from)}, from ${formatDuration(from)}`;
  return joinWithDots(owner, LABEL_BY_KIND[kind], subject, timing);
}

// Draws one labelled bar. The pointer or the arrow keys select a piece, which `readout` then describes.
function timelineBar(label, pieces, totalSeconds, readout) {
  const highlight = svg("path", { class: "chosen" });
  let selectedIndex = 0;

  function select(index) {
    const piece = pieces[index];
    if (!piece) return;
    selectedIndex = index;
    highlight.setAttribute("d", pieceOutline(piece, totalSeconds));
    readout.textContent = describePiece(piece);
  }

  function hideHighlight() {
    highlight.removeAttribute("d");
  }

  function selectUnderPointer(event) {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    const seconds = ((event.clientX - left) / width) * totalSeconds;
    const isWithin = (slack) => (piece) => piece.from - slack <= seconds && seconds < piece.to + slack;
    const under = pieces.findLastIndex(isWithin(0));
    const index = under >= 0 ? under : pieces.findLastIndex(isWithin((POINTER_SLACK / width) * totalSeconds));
    if (index >= 0) {
      select(index);
    } else {
      hideHighlight();
      readout.textContent = joinWithDots(label, `Nothing ran here at ${formatDuration(Math.max(seconds, 0))}`);
    }
  }

  function selectByKey(event) {
    const indexByKey = {
      ArrowLeft: selectedIndex - 1,
      ArrowRight: selectedIndex + 1,
      Home: 0,
      End: pieces.length - 1,
    };
    const index = indexByKey[event.key];
    if (index === undefined) return;
    event.preventDefault();
    select(index);
  }

  const barAttributes = {
    viewBox: `0 0 ${BAR_WIDTH} 1`,
    preserveAspectRatio: "none",
    pointermove: selectUnderPointer,
    pointerdown: selectUnderPointer,
    // A finger leaves as soon as it has tapped.
    pointerleave: (event) => event.pointerType === "mouse" && hideHighlight(),
  };
  const bar = svg("svg", barAttributes, piecePaths(pieces, totalSeconds), highlight);
  const laneAttributes = {
    class: "lane",
    tabindex: 0,
    role: "group",
    "aria-label": label,
    keydown: selectByKey,
    // A tap gives the focus too, and has made its own choice.
    focus: (event) => event.target.matches(":focus-visible") && select(selectedIndex),
    blur: hideHighlight,
  };
  return html("div", laneAttributes, html("span", { title: label }, label), bar);
}

function timeAxis(totalSeconds) {
  const maxTicks = window.innerWidth < 640 ? 5 : 8;
  const step = TICK_STEPS.find((candidate) => totalSeconds / candidate <= maxTicks) ?? totalSeconds / maxTicks;
  // The end of the axis gets no tick, because its label would not fit.
  const tickCount = Math.ceil((totalSeconds * 0.94) / step);
  const ticks = [];
  for (let index = 0; index < tickCount; index++) {
    const seconds = index * step;
    const label = seconds < 60 ? `${Number(seconds.toFixed(2))}s` : formatDuration(seconds);
    ticks.push(html("span", { style: `left: ${(100 * seconds) / totalSeconds}%` }, label));
  }
  return html("div", { class: "lane" }, html("span"), html("div", { class: "axis" }, ticks));
}

// A GPU's bar shows what the parts did while they held that GPU.
function piecesOfGpu(gpu, origin) {
  const pieces = gpu.holds.flatMap(([stageIndex, laneIndex, from, to]) => {
    const stage = page.stages[stageIndex];
    return piecesOnTimeline(stage, stage.lanes[laneIndex], origin, from, to);
  });
  return pieces.sort((a, b) => a.from - b.from);
}

function gpuBars(origin, totalSeconds, readout) {
  const { gpus } = page.usage;
  if (gpus.length === 0) return null;
  const hasSeveralHosts = new Set(gpus.map((gpu) => gpu.host)).size > 1;
  const bars = pagedList("gpus", gpus, 32, (gpu) => {
    const label = joinWithDots(hasSeveralHosts && gpu.host, gpu.device);
    return timelineBar(label, piecesOfGpu(gpu, origin), totalSeconds, readout);
  });
  return [html("h3", {}, "GPUs"), bars];
}

function timelineSection() {
  const parts = page.stages.flatMap((stage) => stage.lanes.map((lane) => ({ stage, lane })));
  if (parts.length === 0) return null;
  const { origin, length_s: totalSeconds } = page.usage;

  const hint = "Point at a bar, tap it, or focus it and use the arrow keys, to see what ran.";
  const readout = html("p", { class: "readout soft", "aria-live": "polite" }, hint);
  const partBars = pagedList("parts", parts, 32, ({ stage, lane }) => {
    const label = joinWithDots(stageLabel(stage), lane.part);
    return timelineBar(label, piecesOnTimeline(stage, lane, origin), totalSeconds, readout);
  });
  return card(
    usageTotals(),
    savingAdvice(),
    legend(),
    html("h3", {}, "Parts"),
    partBars,
    gpuBars(origin, totalSeconds, readout),
    timeAxis(totalSeconds),
    readout,
  );
}
