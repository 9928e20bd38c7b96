// The section "Benchmarks": each metric of this run, compared with its baseline.

// A plot's labels take the space to the left of PLOT_LEFT. Both are in pixels.
const PLOT_LEFT = 60;
const PLOT_WIDTH = 230;

function formatMeasurement(value) {
  return Number(value.toPrecision(4)).toLocaleString("en", { maximumSignificantDigits: 4 });
}

function formatChange(fraction) {
  const sign = fraction > 0 ? "+" : "";
  return `${sign}${(100 * fraction).toFixed(1)}%`;
}

const ascending = (a, b) => a - b;

// Returns the function from a value to its x coordinate, in a plot that just fits all these values.
function plotScale(values) {
  const sorted = values.toSorted(ascending);
  const min = sorted[0];
  const max = sorted.at(-1);
  return (value) => {
    const fraction = max > min ? (value - min) / (max - min) : 0.5;
    return PLOT_LEFT + PLOT_WIDTH * fraction;
  };
}

// Draws a dot for each sample, and a vertical line at their mean.
function plotSeries(series, { label, y, colour, xOf }) {
  if (!series) return null;
  const dots = series.samples.map((sample) =>
    svg("circle", { cx: xOf(sample), cy: y, r: 3 }, svg("title", {}, formatMeasurement(sample))),
  );
  const meanX = xOf(series.mean);
  const meanLine = svg("line", { x1: meanX, x2: meanX, y1: y - 7, y2: y + 7 });
  return svg("g", { class: colour }, svg("text", { x: 0, y: y + 3 }, label), dots, meanLine);
}

// Draws both series over the band of values that the tolerance allows. Either series may be missing.
function comparisonPlot({ base: baseline, new: current, tolerance, verdict }) {
  const limits = baseline ? [baseline.mean / (1 + tolerance), baseline.mean * (1 + tolerance)].sort(ascending) : [];
  const xOf = plotScale([...limits, ...(baseline?.samples ?? []), ...(current?.samples ?? [])]);
  const [bandLeft, bandRight] = limits.map(xOf);
  return svg(
    "svg",
    { class: "plot", role: "img", "aria-label": "Samples of the baseline and of this run" },
    baseline && svg("rect", { class: "tolerated", x: bandLeft, width: bandRight - bandLeft, height: 40 }),
    plotSeries(baseline, { label: "baseline", y: 11, colour: "soft", xOf }),
    plotSeries(current, { label: "this run", y: 29, colour: colourOf(verdict), xOf }),
  );
}

function comparisonCells(comparison) {
  const { change, interval, unit } = comparison;
  const meanOf = (series) => (series ? `${formatMeasurement(series.mean)} ${unit}` : "–");
  const changeText = change === null ? "–" : formatChange(change);
  const intervalLine = interval && html("div", { class: "soft" }, interval.map(formatChange).join(" to "));
  return [
    [code(comparison.metric), html("div", { class: "soft" }, `${comparison.better} is better`)],
    [badge(comparison.verdict), comparison.soft && muted(" (soft)")],
    meanOf(comparison.base),
    meanOf(comparison.new),
    [changeText, intervalLine],
    comparisonPlot(comparison),
  ];
}

function allBenchmarkCases() {
  const cases = [];
  for (const stage of page.stages) {
    for (const benchmark of stage.benchmarks) {
      const caption = joinWithDots(stageLabel(stage), benchmark.hardware, countOf(benchmark.runs, "run"));
      const comparisonsByCase = Map.groupBy(benchmark.comparisons, (comparison) => comparison.case);
      for (const [name, comparisons] of comparisonsByCase) {
        const hasRedVerdict = comparisons.some((comparison) => isRed(comparison.verdict));
        cases.push({ name, caption, comparisons, hasRedVerdict });
      }
    }
  }
  return cases;
}

function benchmarkCard({ name, caption, comparisons }, index) {
  const headings = ["Metric", "Verdict", "Baseline", "This run", "Change, 95% interval", "Samples and tolerance"];
  const buildBody = () => pagedTable(`metrics ${index}`, headings, comparisons, 50, comparisonCells);
  return card(collapsible(`benchmark ${index}`, [code(name), muted(caption)], buildBody, { open: index < 5 }));
}

function benchmarksSection() {
  const cases = allBenchmarkCases();
  if (cases.length === 0) return null;
  const redFirst = cases.toSorted((a, b) => b.hasRedVerdict - a.hasRedVerdict);
  return pagedList("benchmarks", redFirst, 20, benchmarkCard);
}
